"""Convert Python mappings, parsed from JSON or passed by a caller, into Arrow columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ctrflow.config.data import normalize_column_name

MISSING_VALUE_TEXTS = ("None", "nan", "<NA>", "NaT")
"""The results of `str` for the missing values of Python, NumPy and pandas."""


def group_keys(records: Iterable[Mapping[Any, Any]]) -> dict[str, list[Any]]:
    """Group the distinct keys of `records` by normalized column name, in order of occurrence."""
    distinct_key_tuples = dict.fromkeys(map(tuple, records))
    key_groups: dict[str, list[Any]] = {}
    for key in dict.fromkeys(key for keys in distinct_key_tuples for key in keys):
        key_groups.setdefault(normalize_column_name(str(key)), []).append(key)
    return key_groups


def gather_values(records: Iterable[Mapping[Any, Any]], keys: Sequence[Any]) -> list[Any]:
    """Return each record's value for the first of `keys` that it has, or None."""
    if len(keys) == 1:
        return [record.get(keys[0]) for record in records]
    return [next((record[key] for key in keys if key in record), None) for record in records]


def convert_values(values: list[Any]) -> pa.Array:
    """Return an array of floats, of lists of strings, or of strings.

    Arrow's type inference would convert long ids to floats, and fails on mixed types.
    """
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        return pa.array(values, pa.string())
    if types == {float}:
        return pa.array(values, pa.float64())
    if types & {list, tuple, np.ndarray}:
        lists = (
            value if isinstance(value, list | tuple | np.ndarray) else [value] for value in values
        )
        return pa.array([list(map(_to_text, items)) for items in lists], pa.list_(pa.string()))
    return pa.array(list(map(_to_text, values)), pa.string())


def _to_text(value: Any) -> str | None:
    text = str(value)
    is_missing = not isinstance(value, str) and text in MISSING_VALUE_TEXTS
    return None if is_missing else text
