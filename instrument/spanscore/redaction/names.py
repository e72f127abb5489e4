"""The names under which a value is a secret."""

import re
from functools import lru_cache

# A name is secret if it ends in one of these. So `max_tokens`, `token_count` and `password_policy` are not.
SECRET_WORDS = (
    "pass(?:word|wd|phrase|code)s?|pwd|secrets?|credentials?|authorization|cookies?|cv[vc]|token"
    "|(?:api|access|secret|private|signing|encryption|master|account|subscription|license)[ _.-]?keys?"
    "|(?:openai|anthropic|gemini|azure|aws|cohere|groq|mistral|pinecone|stripe|ssh|auth|admin|service|app)[_-]?key|jwt"
    "|password[_-]?(?:hash|confirm|confirmation|[12])|(?:db|user|admin|smtp)[_-]?pass"
    "|secret[_-]?(?:value|string|key[_-]?base)|auth[_-]?header|x-auth|client-key-data"
    "|(?:require|store|key|become_)pass|bindpw|psk|passwort|kennwort|wachtwoord|senha|contrase..?a|mot.de.passe"
)
NAME_TAIL = 40
# Tokens that page through results or belong to a tokenizer are data, and metrics need them.
_PLAIN_TOKEN = re.compile(
    r"(?:page|next|prev|previous|continuation|pagination|cursor|sync|idempotency|first|last|per|max|num|total"
    r"|input|output|prompt|completion|stop|eos|bos|pad|unk|sep|mask|cls)[ _.-]?token$"
    r"|(?:prior|return|work|travel)[ _.-]?authorization$"
)
# Some of the names have another meaning, which the value shows: a count of tests, a folder, a payment's state,
# a form's complaint.
_OTHER_MEANING = re.compile(
    r"(?i:pass|cookies|token|secrets|credentials)=\d{1,3}|(?i:(?:old)?pwd)=(?:/[A-Z]?[a-z0-9._-]*+)+"
    r"|(?i:authorization=(?:approved|declined|denied|granted|pending|required)|credentials=(?:include|omit|same-origin))"
    r"|[^=]*=(?i:required|optional|missing|invalid|incorrect|expired)\.?|id-token=(?:read|write)"
)
_SECRET_NAME = re.compile(rf"(?:{SECRET_WORDS})$|^(?:auth|pin|pass)$")

# The name of an environment variable that may hold a secret, such as MAILGUN_KEY or DB_PASSWORD_PROD.
_VARIABLE_WORDS = "KEY|SECRET|TOKEN|PASSWORD|PASSWD|PASS|PWD?|SALT"
VARIABLE = rf"(?:[A-Z0-9]{{1,30}}+_){{0,8}}(?:{_VARIABLE_WORDS})(?:_[A-Z0-9]{{1,30}}+){{0,4}}"
_OF_A_SETTING = r"(?:_(?:PROD|PRODUCTION|LIVE|STAGING|DEV|TEST|OLD|NEW|B64|BASE64|V?\d))+$"
_ABOUT_A_SECRET = r"PUBLI|_(?:ID|NAME|FILE|PATH|DIR|URL|URI|ENDPOINT|ARN|TYPE|PREFIX|HEADER)$"

_AFTER_A_NAME = (
    r"""(?:\\*["'])?(?:\s*[:=]|,\s*b?\\*["'])""",  # an assignment, a JSON key, or a string before another
    r'\\*"\s*\}',  # the end of {"value": ..., "name": ...}
    r"\\+u00(?:2[27]|3[adAD])",  # a quote or a sign, as .NET and Gson spell them
    r"\x12",  # a protobuf key
    r"\n[\x80-\xff]*[\x00-\x7f][\n\x18*2:]",  # an item of a protobuf list, before another
)
NAME_HINT = (
    rf"(?:(?i:{SECRET_WORDS})|(?:{_VARIABLE_WORDS})(?:_[A-Z0-9_]+)?)(?:{'|'.join(_AFTER_A_NAME)})"
    r"""|(?:["\x03\x04]|u0022)(?i:auth|pin|pass)[\\"\x12]"""
    r"|\n\x05value\x12"  # a protobuf map, whose "name" may be anywhere
)


def is_secret_name(name: str) -> bool:
    return _ends_like_secret(name[-NAME_TAIL:])


def names_secret(name: str, value: object) -> bool:
    """Also for a variable whose name only suggests a secret, if its value looks like one."""
    is_named = is_secret_name(name) or (name.isupper() and isinstance(value, str) and _is_key_variable(name, value))
    return is_named and not has_other_meaning(name, value)


def has_other_meaning(name: str, value: object) -> bool:
    return isinstance(value, str | int) and _OTHER_MEANING.fullmatch(f"{name}={value}") is not None


def named_secret(match: re.Match[str]) -> str | None:
    return match["value"] if names_secret(match["name"], match["value"]) else None


@lru_cache(maxsize=4096)
def _ends_like_secret(name: str) -> bool:
    name = name.lower()
    return bool(_SECRET_NAME.search(name)) and not _PLAIN_TOKEN.search(name)


def _is_key_variable(name: str, value: str) -> bool:
    if not re.fullmatch(VARIABLE, name) or re.search(_ABOUT_A_SECRET, name) or _PLAIN_TOKEN.search(name.lower()):
        return False
    if is_secret_name(re.sub(_OF_A_SETTING, "", name)) or name.endswith(("_PASS", "_PW")):
        return not re.fullmatch(r"(?i)[\d.]{0,5}|true|false|yes|no", value)
    # SORT_KEY=created_at and CACHE_KEY=user:42 are no secrets. A key has a long run in which digits and letters mix.
    return any(not run.isalpha() and not run.isdigit() for run in re.findall(r"[A-Za-z0-9]{12,}", value[:200]))
