"""Tells a model's reasoning, which some servers leave in the text of the reply, from its answer.

Reasoning is <think>, <thinking> and similar blocks, the text before a lone </think>, or the rest of a block that was
never closed. Tags in code, or that a sentence speaks of, stay. This holds for every case, from a trace or not.
"""

import re
from typing import Any

from msgspec import DecodeError, json

_NAMES = r"(?:\w{1,8}:)?(?:think|thinking|thoughts?|reasoning|scratchpad|inner_monologue)"
_OPENING = (
    rf"<{_NAMES}(?: \w{{1,20}}=[^<>\n]{{1,80}})?>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>|<\|channel>thought"
)
_CLOSING = (
    rf"</{_NAMES}>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>"
    r"|(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>"
)
_ANY_TAG = re.compile(f"{_OPENING}|{_CLOSING}", re.I)
_CLOSING_TAG = re.compile(_CLOSING, re.I)
# Code is matched so that the tags quoted in it are passed over.
_TOKEN = re.compile(rf"```.*?```|`[^`\n]*`|(?P<opening>{_OPENING})|(?P<closing>{_CLOSING})", re.I | re.S)
_REACT_ANSWER = re.compile(r"\n[ \t]*(?:Final )?Answer:")
_ANSWER_MARKS = re.compile(r"<\|(?:(?:begin|end)_of_solution|(?:START|END)_RESPONSE|return)\|>")
_SENTENCE_END = re.compile(r"(?:\A|[\n.!?。！？])[ \t]*\Z")
_SPOKEN_OF = re.compile(r"[,.)\"']\s|[.)\"']?\Z| (?:tags?|tokens?|blocks?|markers?|is|and|or|to)\b")
_GLANCE = 16
_MOST_PASSES = 8


def split_reasoning(text: str) -> tuple[str, str | None]:
    """The answer and the reasoning. A tag that the answer only speaks of, or quotes as code, is part of the answer."""
    if text.startswith("Thought:") and (react := _REACT_ANSWER.search(text)):
        answer, more = split_reasoning(text[react.end() :].strip().removeprefix("Thought:"))
        return answer, "\n\n".join(filter(None, [text[len("Thought:") : react.start()].strip(), more])) or None
    if not ("<" in text or "THINK]" in text or "◁" in text) or not _ANY_TAG.search(text):
        return text, None
    thoughts: list[str] = []
    for _ in range(_MOST_PASSES):  # what is left of odd tags may pair up anew
        before, structured = text, _from_json(text, thoughts)
        text = _from_prose(text, thoughts) if structured is None else structured
        if text == before:
            break
    return text, "\n\n".join(filter(None, map(str.strip, thoughts))) or None


def without_reasoning(text: str) -> str:
    return split_reasoning(text)[0]


def _from_json(text: str, thoughts: list[str]) -> str | None:
    """A structured answer stays valid JSON: each of its texts is read by itself."""

    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(item) for key, item in value.items()}
        if isinstance(value, list):
            return [cleaned(item) for item in value]
        return _from_prose(value, found) if isinstance(value, str) else value

    if not text.lstrip().startswith(("{", "[")):
        return None
    found: list[str] = []
    try:
        data = cleaned(json.decode(text))
    except (DecodeError, RecursionError, UnicodeError):
        return None
    thoughts += found
    return json.encode(data).decode() if found else text


def _from_prose(text: str, thoughts: list[str]) -> str:
    said: list[str] = []
    kept_from = at = 0
    ahead: dict[str, re.Match[str] | None] = {}
    while tag := _TOKEN.search(text, at):
        at = tag.end()
        if tag["opening"]:
            closing = _closing_of(tag, ahead)
            if not _opens_reasoning(tag, closing, kept_from):
                at = closing.end() if closing and closing.start() - at < 4 * _GLANCE else at
                continue
            said.append(text[kept_from : tag.start()])
            thoughts.append(text[at : closing.start() if closing else len(text)])
            kept_from = at = closing.end() if closing else len(text)
        elif tag["closing"] and _ends_reasoning(tag):  # the chat template wrote the opening tag into the prompt
            before = text[kept_from : tag.start()]
            # With nothing after it, a second closing tag is a stray one at the end of the answer.
            (said if kept_from and text[at : at + _GLANCE].strip() == "" else thoughts).append(before)
            kept_from = at
    if not kept_from:
        return text
    return _ANSWER_MARKS.sub("", _joined([*said, text[kept_from:]])).strip()


def _closing_of(opening: re.Match[str], ahead: dict[str, re.Match[str] | None]) -> re.Match[str] | None:
    """`ahead` remembers the next closing tag of each name, so that the text is searched once for each."""
    name = _name(opening[0])
    if name not in ahead or ((known := ahead[name]) and known.start() < opening.end()):
        closings = _CLOSING_TAG.finditer(opening.string, opening.end())
        ahead[name] = next((closing for closing in closings if _name(closing[0]) == name), None)
    return ahead[name]


def _name(tag: str) -> str:
    """What an opening tag shares with its closing one. Models mix <think> and <thinking>; special tokens have none."""
    word = re.match(r"</?(?:\w+:)?(\w+)[ >]", tag)
    return word[1].lower().removesuffix("ing") if word else ""


def _opens_reasoning(tag: re.Match[str], closing: re.Match[str] | None, kept_from: int) -> bool:
    text = tag.string
    begins_sentence = _SENTENCE_END.search(text[max(kept_from, tag.start() - _GLANCE) : tag.start()]) is not None
    is_spoken_of = _SPOKEN_OF.match(text, tag.end()) is not None
    if closing is None:
        return begins_sentence and (not is_spoken_of or tag.end() == len(text))
    if begins_sentence:
        return not (is_spoken_of and _SPOKEN_OF.match(text, closing.end()) and closing.end() < len(text))
    # Elsewhere, <reasoning> and its like are as often elements of an answer in XML.
    is_thinking = _name(tag[0]) in ("think", "")
    return (
        is_thinking and not is_spoken_of and any(map(str.isalpha, text[tag.end() : tag.end() + _GLANCE].split("<")[0]))
    )


def _ends_reasoning(tag: re.Match[str]) -> bool:
    text = tag.string
    if _name(tag[0]) not in ("think", ""):
        return False
    is_in_sentence = text[tag.start() - 1 : tag.start()] in (" ", '"', "'", "(") and not _SENTENCE_END.search(
        text[max(0, tag.start() - _GLANCE) : tag.start()]
    )
    return not (is_in_sentence and _SPOKEN_OF.match(text, tag.end()))


def _joined(pieces: list[str]) -> str:
    """The text around the blocks, with one break or space where each was."""
    parts: list[str] = []
    gap = ""
    for piece in pieces:
        words = piece.strip()
        gap += piece[: len(piece) - len(piece.lstrip())]
        if words:
            parts += ["\n\n" if "\n" in gap else " ", words]
            gap = piece[len(piece.rstrip()) :]
    return "".join(parts[1:])
