"""A step's progress, as log records that a runner displays and a container prints."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

LOGGER = logging.getLogger("ctrflow.progress")
INFO_INTERVAL_SECONDS = 2.0

_next_info_time = 0.0
_prefix = ""


def report_progress(message: str, fraction: float | None = None, is_logged: bool = False) -> None:
    """Log the step's current activity and, if known, the `fraction` of it that is complete.

    Most records are DEBUG, so that a container's log gets one line per INFO_INTERVAL_SECONDS.
    With `is_logged`, the record is always INFO.
    """
    global _next_info_time
    level = logging.DEBUG
    if is_logged or time.monotonic() >= _next_info_time:
        level, _next_info_time = logging.INFO, time.monotonic() + INFO_INTERVAL_SECONDS
    LOGGER.log(
        level, "progress: %s%s", _prefix + message, "" if fraction is None else f" ({fraction:.0%})"
    )


@contextmanager
def prefix_progress(prefix: str) -> Iterator[None]:
    """Start every progress message in this context with `prefix`."""
    global _prefix
    previous, _prefix = _prefix, _prefix + prefix
    try:
        yield
    finally:
        _prefix = previous


def parse_progress(line: str) -> tuple[str, float | None] | None:
    """Return the arguments of `report_progress` from a log line, or None for another line."""
    match = re.search(r"progress: (.*?)(?: \((\d+)%\))?$", line.rstrip())
    return (match[1], int(match[2]) / 100 if match[2] else None) if match else None
