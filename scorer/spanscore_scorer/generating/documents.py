"""Reads the text of the documents in a folder."""

import json
import logging
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from spanscore.errors import SpanscoreError
from spanscore_scorer.wording import counted, listed

MAX_DOCUMENT_BYTES = 50 * 2**20

_log = logging.getLogger(__name__)
_TOO_LARGE = f"larger than {MAX_DOCUMENT_BYTES // 2**20} MB"
_WORD_XML = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


def read_documents(path: Path) -> Iterator[tuple[str, str]]:
    """Each one's name within the folder, and its text. What is left out is logged, or raised if nothing is left."""
    if not path.exists():
        raise SpanscoreError(f"{path} does not exist")
    left_out: defaultdict[str, list[str]] = defaultdict(list)
    is_empty = True
    for file in _files(path):
        name = file.relative_to(path).as_posix() if path.is_dir() else file.name
        name = name.encode(errors="replace").decode()
        try:
            text = _text_of(file)
        except (OSError, ValueError) as error:
            left_out[getattr(error, "strerror", None) or str(error)].append(name)
        else:
            is_empty = False
            yield name, text
    causes = "; ".join(f"{counted(len(names), 'file')} {why} ({listed(names)})" for why, names in left_out.items())
    if is_empty:
        raise SpanscoreError(f"{path} has no text to write goldens from: {causes or 'it holds no files'}")
    if causes:
        _log.warning("Left out %s.", causes)


def _files(path: Path) -> Iterator[Path]:
    """Hidden files and linked folders are no part of what the user means to send to a model."""
    if not path.is_dir():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        files = (Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$")))
        yield from filter(Path.is_file, files)


def _text_of(file: Path) -> str:
    if (read := _READERS.get(file.suffix.lower())) is None:
        raise ValueError(f"not ending in one of {' '.join(_READERS)}")
    if file.stat().st_size > MAX_DOCUMENT_BYTES:
        raise ValueError(_TOO_LARGE)
    text = re.sub(r"\r\n?", "\n", read(file)).encode(errors="replace").decode()
    if not re.search(r"\w", text):
        raise ValueError("with no text, as a scan has none" if read is _pdf else "with no text")
    return text


def _plain(file: Path) -> str:
    data = file.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise ValueError("not saved as UTF-8") from None
    if "\0" in text:
        raise ValueError("with binary content")
    return text


class _Page(HTMLParser):
    _UNSEEN = ("script", "style", "nav", "template", "svg")
    _BREAKS = {
        **dict.fromkeys(["p", "div", "section", "table", "ul", "ol", "pre", "h1", "h2", "h3", "h4"], "\n\n"),
        **dict.fromkeys(["br", "li", "tr", "dt", "dd", "title"], "\n"),
        **dict.fromkeys(["td", "th"], " | "),
    }

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._unseen_depth = 0

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._unseen_depth += tag in self._UNSEEN
        self.pieces.append(self._BREAKS.get(tag, "") + "# " * (tag in ("h1", "h2", "h3", "h4")))

    def handle_endtag(self, tag: str) -> None:
        self._unseen_depth = max(0, self._unseen_depth - (tag in self._UNSEEN))
        self.pieces.append("\n\n" * (self._BREAKS.get(tag) == "\n\n"))

    def handle_data(self, data: str) -> None:
        if not self._unseen_depth:
            self.pieces.append(re.sub(r"\s+", " ", data))


def _html(file: Path) -> str:
    page = _Page()
    page.feed(_plain(file))
    page.close()
    return "".join(page.pieces)


def _word(file: Path) -> str:
    try:
        with zipfile.ZipFile(file) as archive:
            if archive.getinfo("word/document.xml").file_size > MAX_DOCUMENT_BYTES:
                raise ValueError(_TOO_LARGE)
            body = ElementTree.fromstring(archive.read("word/document.xml"))
    except (zipfile.BadZipFile, KeyError, ElementTree.ParseError):
        raise ValueError("damaged or locked") from None
    spaces = {f"{_WORD_XML}tab": " ", f"{_WORD_XML}br": "\n", f"{_WORD_XML}p": "\n\n"}
    return "".join(
        (node.text or "") if node.tag == f"{_WORD_XML}t" else spaces.get(node.tag, "") for node in body.iter()
    )


def _pdf(file: Path) -> str:
    try:
        import pypdf
    except ImportError:
        raise ValueError("needing `pip install 'spanscore[pdf]'`") from None
    try:
        return "\n\n".join(page.extract_text() for page in pypdf.PdfReader(file).pages)
    except Exception:  # a damaged file raises errors of many kinds
        raise ValueError("damaged or locked") from None


_READERS: dict[str, Callable[[Path], str]] = {
    **dict.fromkeys([".md", ".mdx", ".markdown", ".txt", ".rst", ".adoc"], _plain),
    **dict.fromkeys([".html", ".htm"], _html),
    ".docx": _word,
    ".pdf": _pdf,
}
