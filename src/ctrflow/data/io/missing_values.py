"""Recognize the placeholders, such as NA and NULL, that represent a missing id."""

import pyarrow as pa
import pyarrow.compute as pc

NULL_WORDS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "(null)", "none", "nil", "undefined")
MISSING_IDS = pa.array([*NULL_WORDS, "\\n", "-", "--", "?"])
"""In lower case. `NormalizationRule.normalize` relies on each one containing n, - or ?."""


def mask_missing_ids(texts: pa.Array, placeholders: pa.Array = MISSING_IDS) -> pa.Array:
    """Replace the `texts` that are among the lower-case `placeholders` with null."""
    is_missing = pc.is_in(pc.ascii_lower(texts), placeholders.cast(texts.type))
    return pc.if_else(is_missing, None, texts) if is_missing.true_count else texts
