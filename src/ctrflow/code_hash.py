"""Hashes of the source code, for cache keys and image tags. As a script, prints the image tag.

It imports only the standard library, so that images can be built with nothing installed.
"""

import hashlib
import platform
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parent
LIBRARIES = ("matplotlib", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy", "torch")
SOURCE_PATTERNS = ("**/*.py", "**/*.html", "components/**/*.py", "pipelines/*.py")


def hash_source() -> str:
    return _hash_files(*SOURCE_PATTERNS)


def get_code_version() -> str:
    """Identify the source, Python, and the installed libraries that affect results."""
    versions = [
        distribution.version for name in LIBRARIES for distribution in distributions(name=name)
    ]
    return " ".join([hash_source(), platform.python_version(), *versions])


def get_image_tag() -> str:
    """Hash the inputs of an image: the source, recipes, Dockerfile and lock file."""
    return _hash_files(
        *SOURCE_PATTERNS,
        "pipelines/recipes/*.yaml",
        "image_inputs/Dockerfile",
        "image_inputs/*.txt",
    )


@cache
def _hash_files(*patterns: str) -> str:
    # `**` does not follow a checkout's symbolic links, so the patterns name those directories.
    paths = {path for pattern in patterns for path in PACKAGE_DIRECTORY.glob(pattern)}
    digest = hashlib.sha256()
    for path in sorted(paths):
        digest.update(path.relative_to(PACKAGE_DIRECTORY).as_posix().encode())
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


if __name__ == "__main__":
    print(get_image_tag())
