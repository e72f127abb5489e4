"""Shows an answer's Markdown with its doubtful claims marked.

The HTML is written here from the parser's tokens, so nothing in an answer can become an attribute, a link or a request.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup

from spanscore_console.web.claims import marked
from spanscore_scorer.grounding import ClaimVerdict

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_MAY_BE_MARKDOWN = re.compile(r"[*_`|~]|\]\(|^ *(?:[-+>#=]|\d+[.)])", re.MULTILINE)
_JSON = re.compile(r'\s*(?:\{|\[\s*[\[{"])')
_PLAIN = {"paragraph_open", "paragraph_close", "inline", "text", "text_special", "softbreak", "hardbreak"}
_LONGEST_ADDRESS = 120


def as_markdown(answer: str, claims: Sequence[ClaimVerdict] = ()) -> Markup | None:
    """None if it is plain text or JSON, or if some of its words would not be shown."""
    if not _MAY_BE_MARKDOWN.search(answer) or _JSON.match(answer):
        return None
    tokens = list(_flattened(_parser().parse(answer)))
    if all(token.type in _PLAIN for token in tokens):
        return None
    writer = _Writer(answer, claims)
    html = Markup().join(map(writer.html, tokens))
    return html if writer.letters >= _letters(answer) else None  # the parser drops a table's spare cells, for one


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def normalizeLink(self, url: str) -> str:
            return url

    # Without these rules, each piece of text stands in the answer just as it is shown.
    return Parser("js-default").disable(["reference", "entity", "autolink", "text_join", "code"])


def _flattened(tokens: Iterable["Token"]) -> Iterator["Token"]:
    for token in tokens:
        yield token
        yield from token.children or () if token.type == "inline" else ()


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


class _Writer:
    """Tokens have no offsets, so it follows their text through the answer to learn which claim covers it."""

    def __init__(self, answer: str, claims: Sequence[ClaimVerdict]) -> None:
        self._answer, self._claims = answer, claims
        self._line_starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", answer)), len(answer)]
        self._at = 0
        self._address = ""
        self.letters = 0

    def html(self, token: "Token") -> Markup:
        if token.map:
            self._at = max(self._at, self._line_starts[token.map[0] + (token.type == "fence")])
        match token.type:
            case "text" | "text_special":
                return self._text(token.content)
            case "code_inline":
                return Markup("<code>{}</code>").format(self._text(token.content))
            case "fence":
                self.letters += _letters(token.info)
                lines = Markup("\n").join(map(self._text, token.content.removesuffix("\n").split("\n")))
                return Markup("<pre><small>{}</small>{}</pre>").format(marked(token.info, ()), lines)
            case "image":
                placeholder = Markup('<span class="media">image {}</span>').format(self._text(token.content))
                return placeholder + self._aside(token.attrs.values())
            case "link_open":
                self._address = " ".join(map(str, token.attrs.values()))
                return Markup("<u>")
            case "link_close":
                return Markup("</u>") + self._aside([self._address])
            case "softbreak" | "hardbreak":
                return Markup("<br>")
            case "heading_open" | "heading_close":  # the page has an outline of its own
                return Markup('<p class="heading">' if token.nesting > 0 else "</p>")
            case "ordered_list_open":
                return Markup('<ol start="{}">').format(token.attrs.get("start", 1))
        if token.hidden or not token.tag:
            return Markup()
        return Markup("</{}>" if token.nesting < 0 else "<{}>").format(token.tag)

    def _text(self, text: str, most: int | None = None) -> Markup:
        self.letters += _letters(text)
        start = self._answer.find(text, self._at)
        start, self._at = (self._at, self._at) if start < 0 else (start, start + len(text))
        return marked(text if most is None or len(text) <= most else f"{text[:most]}…", self._claims, start)

    def _aside(self, values: Iterable[object]) -> Markup:
        """An address is part of what the model said, so it is shown, and not followed."""
        said = self._text(" ".join(filter(None, map(str, values))), _LONGEST_ADDRESS)
        return Markup(' <span class="muted small">({})</span>').format(said) if said else said
