"""Which key an endpoint is sent. A key goes only to the address that it was set for."""

import os
from typing import NamedTuple
from urllib.parse import urlsplit

from spanscore.errors import SpanscoreError
from spanscore_scorer.judging.faults import JudgeStopped

OPENAI_URL = "https://api.openai.com/v1"
KEY_VARIABLE = "SPANSCORE_JUDGE_API_KEY"


class Key(NamedTuple):
    value: str
    """Empty if there is none, as a local server needs none."""
    advice: str
    """What to do if it is refused."""

    def __repr__(self) -> str:
        return "Key(...)"


def address_of(url: str) -> str:
    """The URL without any credentials in it."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    except ValueError:
        pass
    raise SpanscoreError("the judge's base URL must look like https://HOST/v1 or http://localhost:PORT/v1")


def is_openai(address: str) -> bool:
    parts = urlsplit(address)
    return parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")  # eu.api.openai.com too


def takes_openai_settings(address: str) -> bool:
    """Whether the environment's OPENAI_ variables are meant for this address."""
    try:
        return is_openai(address) or address == address_of(os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)
    except SpanscoreError:
        return False


def find_key(address: str, model: str, given: str | None) -> Key:
    sources = {"api_key": given}
    if takes_openai_settings(address):
        sources["OPENAI_API_KEY"] = os.environ.get("OPENAI_API_KEY")
    sources[KEY_VARIABLE] = os.environ.get(KEY_VARIABLE)
    for source, value in sources.items():
        if key := (value or "").strip():
            if not (key.isascii() and key.isprintable()):
                raise JudgeStopped(f"the API key holds characters that no key has; check {source}")
            return Key(key, f"check {source}")
    if is_openai(address):
        raise JudgeStopped(f"{model} needs a key: set OPENAI_API_KEY, or OPENAI_BASE_URL for another endpoint")
    if "OPENAI_API_KEY" in sources:
        return Key("", "no key was sent: set OPENAI_API_KEY")
    return Key(
        "",
        "no key was sent, since OPENAI_API_KEY goes only to OpenAI and to OPENAI_BASE_URL: "
        f"set {KEY_VARIABLE} (in Python, api_key=) to this endpoint's key",
    )
