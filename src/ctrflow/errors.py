"""Errors that the command line prints as one line."""

MAX_ERROR_LENGTH = 300


class CtrflowError(Exception):
    """An expected failure, shown without a traceback."""


class InputError(CtrflowError):
    """The data, the recipe or an option is invalid."""

    def __str__(self) -> str:
        return " ".join(super().__str__().splitlines())  # It may quote the user's text.


class TrainingError(CtrflowError):
    """Training one variant produced no usable model."""


def describe_error(error: Exception) -> str:
    """Return the message of an expected error, or one line with the type of any other."""
    if isinstance(error, CtrflowError):
        return str(error)
    return f"{type(error).__name__}: {' '.join(str(error).split())[:MAX_ERROR_LENGTH]}"
