"""Reject a model that does not fit in memory, before allocating it."""

from collections.abc import Mapping

from ctrflow.errors import InputError
from ctrflow.training.device import Hardware


def require_memory(
    bytes_by_remedy: Mapping[str, float], hardware: Hardware, *, usable_fraction: float = 1.0
) -> None:
    """Raise InputError if the estimates sum to more than `usable_fraction` of the device's memory.

    Each key tells the user how to reduce its estimate. The error quotes that of the largest.
    """
    total_bytes = sum(bytes_by_remedy.values())
    limit_bytes = usable_fraction * hardware.get_memory_limit()
    if total_bytes > limit_bytes:
        remedy = max(bytes_by_remedy, key=bytes_by_remedy.__getitem__)
        raise InputError(
            f"estimated memory {total_bytes / 1e9:,.1f} GB exceeds the {limit_bytes / 1e9:,.1f} GB "
            f"limit of device '{hardware.device.type}'; {remedy}"
        )
