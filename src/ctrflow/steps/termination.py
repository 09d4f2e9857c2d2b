"""Give Kubernetes the error of a failed step, which `submit --wait` and the Kubeflow UI show."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ctrflow.environment import is_in_pod
from ctrflow.errors import describe_error

TERMINATION_LOG = Path("/dev/termination-log")
MAX_MESSAGE_LENGTH = 2000
"""Kubernetes keeps only the end of a message that exceeds its share of a pod's 12 KiB."""


@contextmanager
def write_termination_message() -> Iterator[None]:
    """In a pod, write an exception of the block to the termination log, and raise it again."""
    try:
        yield
    except Exception as error:
        if is_in_pod():
            with suppress(OSError):
                message = describe_error(error)[:MAX_MESSAGE_LENGTH]
                TERMINATION_LOG.write_text(message, encoding="utf-8")
        raise
