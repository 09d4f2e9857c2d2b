"""Choose the positive value of a label column from the meaning of its words."""

import re

from ctrflow.data.inference.column_names import split_column_name
from ctrflow.data.io.label_parser import get_label_key, parse_label
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.errors import InputError

POSITIVE_WORD = re.compile(
    r"click(ed|s)?|tap(ped)?|conver(ted|sion)|purchased?|buy|bought|install(ed)?|subscribed"
    r"|accepted|approved|liked?|opened|responded|relevant|success|positive|pos|yes|true"
)
NEGATION = re.compile(r"(not|non|no|never|without|didnt|didnot|un|dis)(.+)")
WORD_PAIRS = (
    *(("p", "n"), ("+", "-"), ("on", "off"), ("ja", "nein"), ("wahr", "falsch"), ("oui", "non")),
    *(("vrai", "faux"), ("si", "no"), ("sí", "no"), ("sim", "não"), ("да", "нет"), ("是", "否")),
)
"""(positive, negative) pairs. These words are only conclusive if both occur."""
MAX_EXAMPLES = 4


def choose_positive_value(batch: RawBatch, label: str, requested: str | None) -> str | None:
    """Return the value for `columns.positive`, or None if the labels need none.

    Class frequencies are not used, because the positive class is the majority in many tables.
    """
    texts: list[str] = batch.read_categories([label])[0].drop_null().unique().to_pylist()
    values = sorted({text.casefold(): text for text in reversed(texts)}.values())
    examples = ", ".join(repr(value[:20]) for value in values[:MAX_EXAMPLES])
    if requested is not None:
        requested_key = get_label_key(requested.strip())
        matches = [value for value in values if get_label_key(value) == requested_key]
        if not matches:
            raise InputError(
                f"{batch.source}: --positive {requested!r} is not among "
                f"the values of column {label} ({examples})"
            )
        return matches[0]
    if len(values) < 2:
        raise InputError(f"{batch.source}: label column {label} has a single class; 2 are required")
    if all(parse_label(value) is not None for value in values):
        # Single letters parse without columns.positive, but the template makes it explicit.
        return next((value for value in values if value.casefold() in ("y", "t")), None)
    if len(values) > 2:
        raise InputError(
            f"{batch.source}: label column {label} has {len(values):,} distinct values "
            f"({examples}), expected 2; for a rating, pass --threshold"
        )
    candidates = _find_positive_values(values, label)
    if len(candidates) != 1:
        raise InputError(
            f"{batch.source}: cannot infer which value of column {label} is positive "
            f"({examples}); pass --positive VALUE"
        )
    return candidates[0]


def _find_positive_values(values: list[str], label: str) -> list[str]:
    """Return those of the two `values` whose words mark them as positive."""
    from_opposites = [
        opposite if _is_label_event(opposite, label) else value
        for value, opposite in (values, values[::-1])
        if _is_opposite(value, opposite)
    ]
    return from_opposites or [
        value
        for value in values
        if POSITIVE_WORD.fullmatch(_join_words(value)) or _is_label_event(value, label)
    ]


def _is_opposite(positive: str, negative: str) -> bool:
    """Whether the two are a known pair, or `negative` negates `positive`, as "no click" does."""
    if (positive.casefold(), negative.casefold()) in WORD_PAIRS:
        return True
    negation = NEGATION.fullmatch(_join_words(negative))
    stem = _join_words(positive)
    if not negation or _get_stem(negation[2]) != _get_stem(stem):
        return False
    # "Unpaid" or "dislike" can be the event of interest.
    return negation[1] not in ("un", "dis")


def _is_label_event(value: str, label: str) -> bool:
    """Whether `value` names the event that the column is named after, as in no_show."""
    word = _join_words(value)
    event = "".join(part for part in split_column_name(label) if part not in ("is", "has", "was"))
    return bool(word and _get_stem(word) == _get_stem(event))


def _join_words(text: str) -> str:
    return "".join(split_column_name(text))


def _get_stem(word: str) -> str:
    return re.sub(r"e?d$|e$", "", word)
