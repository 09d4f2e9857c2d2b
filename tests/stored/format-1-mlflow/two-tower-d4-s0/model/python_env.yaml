python: 3.15.1
build_dependencies:
- pip==26.2.2
- setuptools==84.2.1
- wheel
dependencies:
- -r requirements.txt
