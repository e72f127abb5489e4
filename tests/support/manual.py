"""Reads the Markdown pages: their examples, links and anchors."""

import re
import shlex
from itertools import groupby, takewhile
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")])


class Example(NamedTuple):
    language: str
    text: str
    line: int


def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def _inline(page, *types):
    return [child for token in _tokens(page) for child in token.children or () if child.type in types]


def examples(page):
    return [Example(token.info, token.content, token.map[0] + 1) for token in _tokens(page) if token.type == "fence"]


def quoted_code(page):
    return [token.content for token in _inline(page, "code_inline")]


def links(page):
    return [token.attrs.get("href") or token.attrs["src"] for token in _inline(page, "link_open", "image")]


def anchors(page):
    """As GitHub makes them from headings."""
    tokens = _tokens(page)
    headings = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def shell_commands(script):
    """The words of each simple command, without assignments before it or redirections after it."""
    lexer = shlex.shlex(re.sub(r"\\\n", " ", script).replace("\n", "\n;"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    for is_separator, group in groupby(lexer, lambda word: set(word) <= set(";|&()")):
        words = list(takewhile(lambda word: word not in (">", ">>", "<"), group))
        while words and re.match(r"\w+=", words[0]):
            del words[0]
        if words and not is_separator:
            yield words
