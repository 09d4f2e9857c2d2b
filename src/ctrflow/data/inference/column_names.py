"""The words in a column's name that suggest its role."""

import re

ID_WORDS = {"id", "uuid", "guid", "index", "idx", "key", "unnamed"}
GROUP_WORDS = {"user", "customer", "session", "visitor", "member", "account", "uid", "userid"}
CODE_WORDS = {
    *ID_WORDS,
    *GROUP_WORDS,
    *("code", "zip", "zipcode", "postcode", "type", "category", "sku", "phone"),
    *("item", "product", "store", "city", "country", "region"),
}
AMOUNT_WORDS = {
    *("price", "amount", "revenue", "spend", "spent", "income", "salary", "balance", "total"),
    *("gain", "gains", "loss", "losses", "count", "quantity", "age", "duration", "seconds"),
    *("minutes", "hours", "days", "weeks", "months", "years", "worked"),
}
SEGMENT_WORDS = {"group", "grp", "segment", "cohort", "variant", "bucket", "version"}
STATISTIC_WORDS = {"per", "by", "avg", "mean", "rate", "ctr", "score", "rating", "index"}
TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "dt", "epoch", "hour", "day", "at"}
EVENT_WORDS = {"event", "impression", "request", "log", "view", "served", "shown", "timestamp"}
ATTRIBUTE_DATE_WORDS = {
    *("birth", "birthday", "birthdate", "born", "dob", "signup", "registration", "registered"),
    *("joined", "join", "since", "release", "released", "expiry", "expires", "expiration"),
    *("last", "first", "previous", "prev", "launch", "launched", "publish", "published"),
}
"""A date with one of these in its name describes a user or an item, not the row's event."""
ENTITY_WORDS = {
    *("user", "customer", "member", "account", "profile", "subscription", "contract"),
    *("item", "product", "article", "video", "listing", "ad", "campaign", "creative"),
}
LIFECYCLE_WORDS = {"created", "creation", "opened", "start", "end", "updated", "modified", "added"}
WEIGHT_NAMES = (["sample", "weight"], ["row", "weight"], ["instance", "weight"])


def split_column_name(name: str) -> list[str]:
    """Split snake case, camel case and spaced text into lower-case words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_attribute_date(name: str) -> bool:
    """Whether a date such as birth_date or account_created describes a user or an item."""
    words = set(split_column_name(name))
    return bool(words & ATTRIBUTE_DATE_WORDS or (words & ENTITY_WORDS and words & LIFECYCLE_WORDS))


def is_code_name(name: str) -> bool:
    """Whether `name` denotes a code (app_version) rather than a statistic (spend_per_user)."""
    words = split_column_name(name)
    is_statistic = set(words) & (STATISTIC_WORDS | AMOUNT_WORDS)
    return bool(set(words[-1:]) & (CODE_WORDS | SEGMENT_WORDS) and not is_statistic)
