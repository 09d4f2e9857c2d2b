"""Derive strptime formats from sample dates, and parse dates with them."""

import re
from collections.abc import Sequence

import pandas as pd

from ctrflow.errors import InputError

ISO_8601 = "ISO8601"
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.+Z -]*)?$|\d{8}T\d|\d{4}-\d\d$", re.IGNORECASE)
CLOCK = re.compile(
    r"(?<!\d)\d{1,2}:\d\d(?P<seconds>:\d\d(?P<fraction>[.,]\d+)?)?"
    r"(?P<period> ?[AP]M)?(?P<zone> ?(Z|[+-]\d\d:?\d\d))?(?![\d:])",
    re.IGNORECASE,
)
DOTTED_CLOCK = re.compile(r"(?<=\d )(\d\d?)\.(\d\d)\.(?=\d\d)")
"""Oracle's default, as in 01-JAN-26 01.30.00.000000 PM."""
MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
DAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
NAME_DIRECTIVES = {
    name[:length]: directive
    for names, directives in ((MONTH_NAMES, ("%B", "%b")), (DAY_NAMES, ("%A", "%a")))
    for name in names.split()
    for length, directive in zip((None, 3), directives, strict=True)
}
DIGIT_FORMATS = {
    6: ("%y%m%d", "%Y%m"),
    8: ("%Y%m%d", "%y%m%d%H", "%m%d%Y", "%d%m%Y"),
    10: ("%Y%m%d%H",),
    12: ("%Y%m%d%H%M", "%y%m%d%H%M%S"),
    14: ("%Y%m%d%H%M%S",),
    17: ("%Y%m%d%H%M%S%f",),
}
"""The formats of dates without separators, by digit count."""
PLAUSIBLE_YEARS = (1970, 2068)
MAX_FORMAT_VARIANTS = 8


def list_date_formats(texts: pd.Series) -> list[str]:
    """List the formats that may fit `texts`: two if the day and the month could be swapped."""
    formats = _derive_formats(texts.iloc[0]) or [ISO_8601]
    return _select_formats(texts, formats)


def list_digit_formats(texts: pd.Series) -> list[str]:
    """List the formats in which all `texts` are plausible dates such as 20240314120000."""
    width = len(texts.iloc[0])
    if not texts.str.fullmatch(rf"\d{{{width}}}").all():
        return []
    formats = [
        time_format
        for time_format in DIGIT_FORMATS.get(width, ())
        if (dates := parse_dates(texts, time_format)).dt.year.between(*PLAUSIBLE_YEARS).all()
        # strptime also accepts unpadded fields, and so reads 20241 as a month.
        and dates.dt.strftime(time_format).str[:width].eq(texts).all()
    ]
    return formats[:1] if "%Y%m%d" in formats else _select_formats(texts, formats)


def parse_dates(texts: pd.Series, time_format: str) -> pd.Series:
    """Return UTC timestamps, which are null where a text is invalid.

    `time_format` fixes the order of day, month and year. Texts may differ from it where that is
    unambiguous: a spreadsheet omits midnight, and a typed column arrives as ISO 8601.
    """
    if "%Z" not in time_format and "UTC" not in time_format and "GMT" not in time_format:
        texts = _normalize_suffixes(texts)
    dates = _apply_format(texts, time_format)
    for _ in range(MAX_FORMAT_VARIANTS):
        if (invalid := texts[dates.isna()]).empty:
            break
        variants = _derive_formats(invalid.iloc[0])
        if len(variants) > 1:
            order = _get_field_order(time_format)
            variants = [variant for variant in variants if _get_field_order(variant) == order]
        if not variants or _apply_format(invalid[:1], variants[0]).isna().all():
            break
        if variants[0] == ISO_8601:
            invalid = invalid[invalid.str.match(ISO_DATE.pattern, case=False)]
        dates = dates.fillna(_apply_format(invalid, variants[0]))
    return dates


def _apply_format(texts: pd.Series, time_format: str) -> pd.Series:
    try:
        dates = pd.to_datetime(texts, format=time_format, errors="coerce", utc=True, cache=False)
    except (ValueError, re.error) as error:
        raise InputError(f"columns.time_format {time_format!r} is invalid: {error}") from error
    return dates.dt.as_unit("us")


def _normalize_suffixes(texts: pd.Series) -> pd.Series:
    """Write UTC as Z, and the narrow no-break space before AM or PM as a space."""
    texts = texts.str.replace("\u202f", " ")
    return texts.str.replace(r"(:\d\d(?:\.\d+)?(?: ?[AP]M)?) ?(?:UTC|GMT)$", r"\1Z", regex=True)


def _select_formats(texts: pd.Series, formats: Sequence[str]) -> list[str]:
    """Keep the formats that fit all `texts`, and of those the ones with the likeliest year field.

    26/01/13 may start or end with its year. Mistaking the day for the year spreads the dates over
    decades, so the format with the shortest time span determines the year's position. If no format
    fits, return the one with the fewest invalid texts.
    """
    parsed = {time_format: parse_dates(texts, time_format) for time_format in formats}
    spans = {
        time_format: dates.max() - dates.min()
        for time_format, dates in parsed.items()
        if dates.notna().all()
    }
    if not spans:
        return sorted(parsed, key=lambda time_format: parsed[time_format].isna().sum())[:1]
    year_index = _get_field_order(min(spans, key=spans.__getitem__)).find("y")
    return [
        time_format
        for time_format in spans
        if _get_field_order(time_format).find("y") == year_index
    ]


def _get_field_order(time_format: str) -> str:
    """Return the date fields of `time_format` in order, such as "dmy"."""
    return "".join(re.findall(r"%([dmbByY])", time_format)).lower().replace("b", "m")


def _derive_formats(text: str) -> list[str]:
    """List the formats that have the structure of `text`, regardless of its field values."""
    text = _normalize_suffixes(pd.Series([text[:100]])).iloc[0]
    if ISO_DATE.match(text):
        return [ISO_8601]
    if (with_colons := DOTTED_CLOCK.sub(r"\1:\2:", text, count=1)) != text:
        return [time_format.replace(":%M:", ".%M.") for time_format in _derive_formats(with_colons)]
    template = CLOCK.sub(_derive_clock_format, text.replace("%", ""), count=1)
    template = re.sub(r"^\d{8}(?= )", "%Y%m%d", template)
    template = re.sub(r"^\d{4}-\d\d-\d\d([-_])\d\d$", r"%Y-%m-%d\1%H", template)
    template = re.sub(
        r"[A-Za-z]{3,}", lambda word: NAME_DIRECTIVES.get(word[0].lower(), word[0]), template
    )
    literals, numbers = re.split(r"\d+", template), re.findall(r"\d+", template)
    existing_directives = re.findall("%.", template)
    if len(set(existing_directives)) < len(
        existing_directives
    ):  # strptime rejects a repeated directive.
        return []
    if not numbers:
        return [template] if {"%M", "%H"} & set(existing_directives) else []
    orders = ("dy", "yd", "y") if "%b" in template.lower() else ("mdy", "dmy", "ymd", "my", "ym")
    formats = []
    for order in (order for order in orders if len(order) == len(numbers)):
        directives = [*map(_get_directive, order, numbers), ""]
        if None not in directives and ("d" in order or "%Y" in directives):
            formats.append(
                "".join(
                    f"{literal}{directive}"
                    for literal, directive in zip(literals, directives, strict=True)
                )
            )
    return formats


def _get_directive(field: str, digits: str) -> str | None:
    if field == "y":
        return {2: "%y", 4: "%Y"}.get(len(digits))
    return f"%{field}" if len(digits) <= 2 else None


def _derive_clock_format(clock: re.Match[str]) -> str:
    directives = "%I:%M" if clock["period"] else "%H:%M"
    if clock["seconds"]:
        directives += ":%S" + (f"{clock['fraction'][0]}%f" if clock["fraction"] else "")
    for group, directive in (("period", "%p"), ("zone", "%z")):
        if clock[group]:
            directives += " " * clock[group].startswith(" ") + directive
    return directives
