"""Reduce postings to their visible text: no HTML markup, URLs or email addresses."""

import html
import re
from html.parser import HTMLParser

import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.data.io.number_parser import null_if_empty

HTML_EVIDENCE = re.compile(
    r"</[a-z][\w:]*\s*>|<(?:br|hr|p|li)\s*/?>|<[a-z][\w:]*\s+[\w:-]+\s*=|<!--|<!doctype",
    re.IGNORECASE,
)
"""Without a match, angle brackets are plain text, as in `List<String>` or `<5 years`."""
ENTITY = re.compile(r"&(?:[a-zA-Z]\w{1,31}|#\d{1,7}|#[xX][\da-fA-F]{1,6});")
"""Plain text needs the semicolon: `design&copywriting` does not contain `&copy`."""
CDATA_DELIMITER = re.compile(r"<!\[CDATA\[|\]\]>")
"""XML feeds wrap a posting's text or HTML in these."""
WORD_BOUNDARY = re.compile(r"(?<=[^<>]{2})(?=</(a|span)><\1\b[^<>]*>[A-Z])|(?=<sup\b)")
"""Between adjacent links or badges, which a style sheet separates, and before a superscript."""
_HOST = r"\b(?:[a-z0-9-]+\.)+"
_PATH = r"(?:[!-{}~\p{Latin}]*[\w\p{Latin}/=#])?"
ADDRESS = "|".join(
    (
        rf"(?i:\b(?:https?|ftp)://|\bwww\.)[\w\p{{Latin}}.:@-]*\w(?:[/?#]{_PATH})?",
        rf"{_HOST}(?:com|org|edu|gov|info|jobs|co|eu|uk|us|ca|au|de|fr|nl|ch|in|ly|gl|gle)/{_PATH}",
        # Skills end in these domains too, so the path must be that of a site.
        rf"{_HOST}(?:net|io|ai|dev)/(?:jobs?|careers?|apply|blog|[\w/-]+\.(?:php|html?))\b{_PATH}",
        r"[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}",
    )
)
"""A URL or an email address, in RE2 syntax. `ASP.NET/C#` and `Socket.io/Redis` are neither."""

# In ascending priority. An item starts like a plain-text bullet, so no phrase continues into it.
SEPARATORS = _NONE, _LINE_BREAK, _ITEM, _PARAGRAPH = "", "\n", "\n- ", "\n\n"
OPTIONAL_END_TAGS = ("p", "li", "dt", "dd", "tr", "td", "th", "option")
BLOCK_SEPARATORS = dict.fromkeys(
    (*OPTIONAL_END_TAGS, "div", "select", "button", "caption", "summary"), _ITEM
) | dict.fromkeys(
    (
        *("p", "ul", "ol", "dl", "table", "hr", "pre", "blockquote", "address", "center"),
        *("section", "article", "aside", "header", "footer", "main", "nav", "figure", "form"),
        *(f"h{level}" for level in range(1, 7)),
    ),
    _PARAGRAPH,
)
CONTAINER_TAGS = BLOCK_SEPARATORS.keys() - {*OPTIONAL_END_TAGS, "hr"}
INVISIBLE_TAGS = ("script", "style", "title", "template", "noscript", "svg", "xml")
MENTIONED_TAG = re.compile(rf"<({'|'.join(INVISIBLE_TAGS)})>(?=[,.]? \w)")
"""Without an end tag, this is prose, as in `the <script> tag`, and hides nothing."""
VOID_TAGS = ("br", "hr", "img", "input", "meta", "link", "wbr", "source", "embed", "area", "col")
HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)


def render_markup(texts: pa.Array) -> pa.Array:
    """Return each of `texts` as a browser displays it."""
    has_markup = pc.match_substring_regex(texts, r"<[A-Za-z/!]|&#?\w+;").fill_null(False)
    if not has_markup.true_count:
        return texts
    rendered = [_render_text(text) for text in texts.filter(has_markup).to_pylist()]
    return pc.replace_with_mask(texts, has_markup, pa.array(rendered, texts.type))


def extract_visible_text(texts: pa.Array) -> pa.Array:
    """Render `texts` and remove their URLs and email addresses. Empty results become null."""
    texts = render_markup(texts)
    has_address = pc.match_substring_regex(texts, ADDRESS).fill_null(False)
    if has_address.true_count:
        remainders = pc.replace_substring_regex(texts.filter(has_address), ADDRESS, " ")
        texts = pc.replace_with_mask(texts, has_address, pc.utf8_trim_whitespace(remainders))
    return null_if_empty(texts)


def _render_text(text: str) -> str:
    text = CDATA_DELIMITER.sub("", text)
    # Job board APIs deliver HTML that is escaped once or twice: `&lt;p&gt;` and `&amp;nbsp;`.
    for _ in range(2):
        if not HTML_EVIDENCE.search(text):
            text = ENTITY.sub(lambda match: html.unescape(match[0]), text)
    if not HTML_EVIDENCE.search(text):
        return text
    closed_tags = {tag for tag in INVISIBLE_TAGS if f"</{tag}" in text}
    text = MENTIONED_TAG.sub(lambda match: match[0] if match[1] in closed_tags else match[1], text)
    parser = _VisibleTextParser()
    parser.feed(WORD_BOUNDARY.sub(" ", text))
    parser.close()
    return parser.get_text()


class _VisibleTextParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._fragments: list[tuple[str, str, bool]] = []
        """The separator before each text node, its text, and whether it is inside `<pre>`."""
        self._separator = _NONE
        self._has_layout = self._is_preformatted = False
        self._hidden_tag, self._hidden_depth = "", 0
        self._container_depth = 0
        """The number of open block elements inside the hidden one that need an end tag."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        is_hidden = "hidden" in attributes or HIDDEN_STYLE.search(attributes.get("style") or "")
        if tag == self._hidden_tag and self._may_end_implicitly():
            self._hidden_depth = 0
        if self._hidden_depth:
            self._count_hidden_tag(tag, 1)
        elif tag not in VOID_TAGS and (is_hidden or tag in INVISIBLE_TAGS):
            self._hidden_tag, self._hidden_depth, self._container_depth = tag, 1, 0
        elif tag == "br":
            self._add_separator(_PARAGRAPH if self._separator == _LINE_BREAK else _LINE_BREAK)
        elif tag in BLOCK_SEPARATORS:
            self._add_separator(BLOCK_SEPARATORS[tag])
            self._is_preformatted |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        if tag in CONTAINER_TAGS and self._may_end_implicitly():
            self._hidden_depth = 0
        if self._hidden_depth:
            self._count_hidden_tag(tag, -1)
        elif tag in BLOCK_SEPARATORS:
            self._add_separator(BLOCK_SEPARATORS[tag])
            self._is_preformatted &= tag != "pre"

    def handle_data(self, data: str) -> None:
        if not self._hidden_depth and (data.strip() or not self._separator):
            self._fragments.append((self._separator, data, self._is_preformatted))
            self._separator = _NONE

    def get_text(self) -> str:
        """Source line breaks count only in `<pre>`, or if no tag gives the text a layout."""
        parts: list[str] = []
        for separator, text, is_preformatted in self._fragments:
            if parts or text.strip():
                keeps_lines = is_preformatted or not self._has_layout
                parts += [separator, text if keeps_lines else text.replace("\n", " ")]
        return "".join(parts[1:]).strip()

    def _may_end_implicitly(self) -> bool:
        """Whether the next sibling, or the end of the parent, closes the hidden element."""
        return self._hidden_tag in OPTIONAL_END_TAGS and not self._container_depth

    def _count_hidden_tag(self, tag: str, increment: int) -> None:
        self._hidden_depth += increment * (tag == self._hidden_tag)
        self._container_depth += increment * (tag in CONTAINER_TAGS)

    def _add_separator(self, separator: str) -> None:
        self._has_layout = True
        self._separator = max(self._separator, separator, key=SEPARATORS.index)
