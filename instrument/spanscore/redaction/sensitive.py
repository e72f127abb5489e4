"""What secrets and personal data look like.

Every pattern starts at a literal or at the start of a run and never backtracks far, so a scan takes linear time.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, Protocol


class Pattern(Protocol):
    def sub(self, replace: Callable[[Any], str], text: str, /) -> str: ...


class _LazyPattern:
    """Compiled on first use, which most processes never reach: it takes milliseconds."""

    def __init__(self, source: str, flags: int = 0) -> None:
        self._source, self._flags = source, flags

    def sub(self, replace: Callable[[Any], str], text: str, /) -> str:
        return re.sub(self._source, replace, text, flags=self._flags)


class Rule(NamedTuple):
    label: str
    pattern: Pattern
    """Masks its group `value` if it has one, else the whole match."""
    hint: str
    """An RE2 pattern that finds at least as much in serialized data."""
    identify: Callable[[re.Match[str]], str | None] | None = None
    """The value in its canonical spelling, or None for a false alarm."""


# The start of a word, which in escaped text may follow \n, \t or a percent code.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"

# A key's prefix, the characters after it, and the least number of those.
_KEY_FORMATS = [
    ("sk-", r"[\w-]", 14),  # OpenAI, Anthropic and their many imitators
    ("[sr]k_(?:live|test)_|whsec_", r"\w", 12),  # Stripe
    ("gh[pousr]_|github_pat_|gsk_", r"\w", 20),  # GitHub, Groq
    ("hf_|npm_|r8_|xai-|pplx-", "[A-Za-z0-9]", 30),
    ("glpat-|tvly-|lsv2_|pcsk_|nvapi-|xox[abeprs]-|xapp-", r"[\w-]", 16),
    (r"AIza|ya29\.|pypi-AgE", r"[\w-]", 30),  # Google, PyPI
    ("AKIA|ASIA", "[A-Z0-9]", 16),  # AWS
    (r"SG\.", r"[\w.-]", 60),  # SendGrid
]

# A name is secret if it ends in one of these. So `max_tokens`, `token_count` and `password_policy` are not.
_SECRET_WORDS = (
    "pass(?:word|wd|phrase|code)s?|pwd|secrets?|credentials?|authorization|cookies?|cv[vc]|token"
    "|(?:api|access|secret|private|signing|encryption|master|account|subscription|license)[ _.-]?keys?"
    "|(?:openai|anthropic|gemini|azure|aws|cohere|groq|mistral|pinecone|stripe|ssh|auth|admin|service)[_-]?key|jwt"
    "|password[_-]?(?:hash|confirm|confirmation|[12])|(?:db|user|admin|smtp)[_-]?pass|secret[_-]?(?:value|string)"
    "|auth[_-]?header|x-auth"
)
# Tokens that page through results or belong to a tokenizer are data, and metrics need them.
_PLAIN_TOKEN = re.compile(
    r"(?:page|next|prev|previous|continuation|pagination|cursor|sync|idempotency|first|last|per|max|num|total"
    r"|input|output|prompt|completion|stop|eos|bos|pad|unk|sep|mask|cls)[ _.-]?token$|prior[ _.-]?authorization$"
)
_SECRET_NAME = re.compile(rf"(?:{_SECRET_WORDS})$|^(?:auth|pin|pass)$")
_NAME_TAIL = 40
_EVERYDAY_WORDS = {"secret", "secrets", "token", "cookie", "cookies", "credential", "credentials", "authorization"}
_MORE_WORDS = re.compile(r" [A-Za-z]+(?![\w:=])")
_NOT_VALUES = {"none", "null", "true", "false", "str", "string", "bearer", "basic"}


def is_secret_name(name: str) -> bool:
    return _ends_like_secret(name[-_NAME_TAIL:])


def secret_items(items: Sequence[object]) -> set[int]:
    """Where a list has a value after its name: ["x-api-key", value], or a command's [..., "--password", value, ...].

    A list of parameter names, such as ["password", "user"], has none.
    """
    return {
        at
        for at, (name, value) in enumerate(pairwise(items), start=1)
        if isinstance(name, str)
        and (_is_header(name) if len(items) == 2 else name.startswith("--") and not str(value).startswith("-"))
        and is_secret_name(name)
    }


def _is_header(name: str) -> bool:
    return "-" in name or name.lower() in ("authorization", "cookie")


@lru_cache(maxsize=4096)
def _ends_like_secret(name: str) -> bool:
    name = name.lower()
    return bool(_SECRET_NAME.search(name)) and not _PLAIN_TOKEN.search(name)


def _looks_random(text: str) -> bool:
    """Tells a key from a word."""
    return (
        len(text) >= 16
        or "_" in text
        or any(char.isdigit() for char in text)
        or any(char.isupper() for char in text[1:])
    )


def _random_value(match: re.Match[str]) -> str | None:
    return match["value"] if _looks_random(match["value"]) else None


def _named_secret(match: re.Match[str]) -> str | None:
    return match["value"] if is_secret_name(match["name"]) else None


def _option_secret(match: re.Match[str]) -> str | None:
    """`--token 7fQ2` is a command, and `the --token option` is prose."""
    return _named_secret(match) if match["quote"] or _looks_random(match["value"]) else None


def _assigned_secret(match: re.Match[str]) -> str | None:
    """`password=x` and `"token": "x"` are assignments; `the secret: patience` and `per token: 0.002` are prose."""
    value = match["value"]
    name = match.string[max(0, match.start() - _NAME_TAIL) : match.end("word")]
    if not is_secret_name(name) or value.lower() in _NOT_VALUES:
        return None
    if match["quote"] or match["sign"] == "=":
        return value
    if value.isalpha() and not _looks_random(value) and _MORE_WORDS.match(match.string, match.end()):
        return None
    is_everyday = re.split(r"[^\w-]", name)[-1].lower() in _EVERYDAY_WORDS
    return None if is_everyday and not (len(value) >= 12 and _looks_random(value)) else value


def _card_digits(match: re.Match[str]) -> str | None:
    digits = re.sub(r"\D", "", match[0])
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    passes_luhn = sum(number // 10 + number % 10 for number in doubled) % 10 == 0
    return digits if passes_luhn else None


def _phone_digits(match: re.Match[str]) -> str | None:
    digits = re.sub(r"\D", "", match[0])
    # The last nine digits are the same with and without a country or trunk code.
    return digits[-9:] if 9 <= len(digits) <= 15 else None


def _ascii(source: str) -> Pattern:
    return _LazyPattern(source, re.ASCII)


_KEYS = "|".join(f"(?:{prefix}){chars}{{{least},}}" for prefix, chars, least in _KEY_FORMATS)
_KEY_HINTS = "|".join(f"(?:{prefix}){chars}{{8}}" for prefix, chars, _ in _KEY_FORMATS)

_AFTER_A_NAME = (
    r"""(?:\\*["'])?(?:\s*[:=]|,\s*b?\\*["'])""",  # an assignment, a JSON key, or a string before another
    r'\\*"\s*\}',  # the end of {"value": ..., "name": ...}
    r"\\+u00(?:2[27]|3[adAD])",  # a quote or a sign, as .NET and Gson spell them
    r"\x12",  # a protobuf key
    r"\n[\x80-\xff]*[\x00-\x7f][\n\x18*2:]",  # an item of a protobuf list, before another
)
_NAME_HINT = (
    rf"(?i:{_SECRET_WORDS})(?:{'|'.join(_AFTER_A_NAME)})"
    r"""|(?:["\x03\x04]|u0022)(?i:auth|pin|pass)[\\"\x12]"""
    r"|\n\x05value\x12"  # a protobuf map, whose "name" may be anywhere
)
_OPTION_HINT = rf"--[\w-]*(?i:{_SECRET_WORDS}|auth|pin|pass)\b"

SECRETS = (
    Rule(
        "secret",
        _ascii(
            r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:[\w\s+/=\\:,]|-(?!-))*+(?:-----END [A-Z ]+-----)?"
        ),
        "PRIVATE KEY",
    ),
    Rule("secret", _ascii(rf"{_START}(?!sk-learn)(?:{_KEYS})"), _KEY_HINTS),
    Rule("secret", _ascii(rf"{_START}(?<![_-])eyJ[\w-]{{8,}}+\.[\w-]{{4,}}+\.[\w-]*"), r"eyJ[\w-]{8}"),
    Rule(
        "secret",
        _ascii(rf"{_START}(?i:bearer) +(?P<value>[\w.~+/-]{{5,}}[\w~+/]=*)"),
        r"(?i:bearer) +[\w.~+/-]{6}",
        _random_value,
    ),
    Rule(
        "secret",
        _ascii(r"""(?i:authorization)[\\"']{0,4}[:=][ \\"']{0,5}(?i:basic|bearer|token) (?P<value>[\w.~+/=-]+)"""),
        _NAME_HINT,
    ),
    Rule(
        "secret",
        _ascii(r"""(?i:password|passcode) is:? ["']?(?=[^\s\d]{0,64}\d)(?P<value>[^\s"'\\]{3,128}[^\s"'\\.,])"""),
        r"(?i:password|passcode) is:? \S*\d",
    ),
    Rule("secret", _ascii(r"""(?i:cookie): *(?P<value>[\w.-]{1,64}=[^\r\n"'\\]{1,4096})"""), _NAME_HINT),
    Rule(  # Google's keys and signed links
        "secret",
        _ascii(r"[?&](?i:key|sig|(?:x-amz-|x-goog-)?signature)=(?=[^&\s]{0,64}\d)(?P<value>[\w%+/=-]{16,1024})"),
        r"(?i:key|sig|signature)=[\w%+/=-]{16}",
    ),
    Rule("secret", _ascii(r"""://[^\s:/@"']{0,128}:(?P<value>[^\s/"]{1,256})@"""), r":\\*/\\*/[^\s:/@]*:[^\s/]+@"),
    Rule("secret", _ascii(r"://(?P<value>[\w-]{20,256}+):?@"), r"/[\w-]{20,}:?@"),  # a token in place of the user
    Rule(  # the URLs of chat webhooks and bots are their keys
        "secret",
        _ascii(r"(?:slack\.com/services/|discord(?:app)?\.com/api/webhooks/|/bot\d{6,12}:)(?P<value>[\w/-]{20,256})"),
        r"slack\.com\\*/services|api\\*/webhooks|/bot\d{6,12}:",
    ),
    Rule(  # an option of a command, as a shell or a Python list shows it
        "secret",
        _ascii(
            r"""(?<![\w-])--(?P<name>[\w-]{3,40}+)(?:(?:', | )(?P<quote>["'])| )"""
            r"""(?P<value>(?(quote)(?!-)(?:(?!(?P=quote)).){1,4096}|(?![-$<{\[]|[A-Z_]+\b)[^\s"'`\\]{1,4096}))"""
        ),
        _OPTION_HINT,
        _option_secret,
    ),
    Rule(  # a header, as Python shows a pair
        "secret",
        _ascii(r"\(b?'(?P<name>\w{1,20}-[\w-]{1,40}+|(?i:authorization|cookie))', b?'(?P<value>[^']{1,4096})'\)"),
        _NAME_HINT,
        _named_secret,
    ),
    Rule(  # pydantic's errors name a field, and quote its value on the next line
        "secret",
        _ascii(r"(?m:^)(?P<name>[\w.-]{3,200}+)\n  .{0,300}?, input_value=(?P<value>.{1,300}?), input_type="),
        "input_value=",
        _named_secret,
    ),
    Rule(
        "secret",
        _ascii(r"<(?P<name>[\w:.-]{3,60}+)(?: [^<>]{0,300}+)?>(?P<value>[^<\n]{1,4096}+)</(?P=name)>"),
        rf"(?i:{_SECRET_WORDS}|[/:](?:auth|pin|pass))>",
        _named_secret,
    ),
    Rule(
        "secret",
        _ascii(
            rf"""(?P<word>(?i:{_SECRET_WORDS}))(?:\\{{0,7}}["'])?[ \t]{{0,8}}(?P<sign>[:=])(?!=)[ \t]{{0,8}}"""
            r"""(?:b?(?P<quote>\\{0,7}["']))?"""
            r"""(?P<value>(?(quote)(?:(?!(?P=quote)).){1,4096}|[^\s"'\\,;&<>(){}\[\]]{1,4096}))"""
        ),
        _NAME_HINT,
        _assigned_secret,
    ),
)

PERSONAL = {
    "email": Rule(
        "email",
        _LazyPattern(r"(?:(?<![\w.%+\\-])|(?<=\\[nrt]))[\w.%+-]++@(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}"),
        r"@[^\s.@]+\.",
        lambda match: match[0].lower(),
    ),
    "card": Rule(
        "card",
        _ascii(
            r"(?<![\w-])(?<!\d\.)[2-6]\d{3}(?:\d{9,15}|([ -])\d{4}\1\d{4}\1\d{4}|([ -])\d{6}\2\d{4,5})(?!\w|[.-]\d)"
        ),
        r"\d{4}[ -]?\d{4}[ -]?\d\d|[\n\x12][\x07-\x0b]\x18",  # or so long an integer in protobuf
        _card_digits,
    ),
    # A bare run of digits is more often an order number, so a phone number needs a plus sign or its usual grouping.
    "phone": Rule(
        "phone",
        _ascii(
            r"(?<![\w+-])(?<!\d\.)(?:\+\d(?:[ .()-]{0,2}\d){8,14}"
            r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
            r"|\(?0[1-9]\d{0,3}\)?(?:[ .-]\d{3,4}[ .-]?\d{3,4}|(?:[ .]\d\d){4}))(?!\w|[.-]\d)"
        ),
        r"\d(?:[ .()-]{0,2}\d){8}",
        _phone_digits,
    ),
}
