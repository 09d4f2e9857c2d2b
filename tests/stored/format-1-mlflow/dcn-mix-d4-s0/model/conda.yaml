channels:
- conda-forge
dependencies:
- python=3.15.1
- pip<=26.2.2
- pip:
  - mlflow==3.19.0
  - torch==2.16.0
  - numpy==2.6.0
  - pandas==3.1.2
  - pyarrow==26.0.1
  - pydantic==2.14.4
  - safetensors==0.8.0
name: mlflow-env
