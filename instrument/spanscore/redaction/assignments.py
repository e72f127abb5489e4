"""Secrets that a text gives a name to, told apart from prose and from code that only passes a secret on."""

import re

from spanscore.redaction.names import (
    NAME_HINT,
    NAME_TAIL,
    SECRET_WORDS,
    VARIABLE,
    has_other_meaning,
    is_secret_name,
    named_secret,
    names_secret,
)
from spanscore.redaction.rule import Rule, WordPattern, ascii_pattern, looks_random

_EVERYDAY_WORDS = {"secret", "secrets", "token", "cookie", "cookies", "credential", "credentials", "authorization"}
_NOT_VALUES = {
    *("", "none", "null", "nil", "undefined", "true", "false", "bearer", "basic"),
    *("str", "string", "bytes", "bool", "secretstr", "await"),
}
_SWITCHES = {"enabled", "disabled", "include", "omit", "same-origin", "read", "write"}
_LONGEST_NAME = 120

_MORE_WORDS = r" [A-Za-z]+(?![\w:=])"
_LINE_START = r"(?:^|\n|\\n)[ \t]*(?:- )?$"
_STRING_START = r"""["'][ \t]*(?:- )?$"""
_LINE_END = r"""[ \t]*(?:$|[\r\n]|\\+[rn]|(?<=[ \t])#|\\*["'](?:[,\]})\s]|$))"""
_PATH = r"[A-Za-z_]\w*(?:\??\.[A-Za-z_]\w*)*[!:]?"
_HOLDERS = r"(?:self|this|cls|os|process|env|args|config|settings|request|req|var)\."
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
_PLAIN_NAME = r"[a-z]{1,10}(?:[_A-Z][a-z]{1,10})?"
_PARSERS_TOKEN = (
    rf"(?:[a-z]{{1,3}}|-1|[a-z]{{1,10}}_tok|[@$]?{_PLAIN_NAME}\.{_PLAIN_NAME});?(?![^\s\\])"
    rf"|(?:[*&$]|\+\+){_PLAIN_NAME}(?:\+\+|\[\$?[a-z]{{1,10}}\])?;(?![^\s\\])|(?:yield|lambda)[ :]"
)


def _assigned_secret(match: re.Match[str]) -> str | None:
    """`password=x` and `"token": "x"` are assignments; `the secret: patience` and `per token: 0.002` are prose."""
    value = match["value"]
    lead = match.string[max(0, match.start() - NAME_TAIL) : match.end("word")]
    name, after = re.split(r"[^\w.-]|\\n", lead)[-1], match.string[match.end() : match.end() + NAME_TAIL]
    if not _is_secret_word(match) or value.lower().rstrip("`.") in _NOT_VALUES or has_other_meaning(name, value):
        return None
    if match["quote"]:
        return None if re.match(r"\)+(?:$|[\s;,\\])", value) else value  # the quote that ends input("Password: ")
    if match["sign"] == ":" and value.startswith("http") and re.search(r"[a-z] [a-z]+$", lead):
        return None  # a sentence that leads to a link
    if _is_code(name, match["sign"], value, after):
        return None
    if "=" in match["sign"]:
        return value
    if value.isalpha() and not looks_random(value) and re.match(_MORE_WORDS, after):
        return None
    if name.rpartition(".")[2].lower() not in _EVERYDAY_WORDS or (len(value) >= 12 and looks_random(value)):
        return value
    before = lead.removesuffix(name)
    starts_line = re.search(_LINE_START, before) or (re.search(_STRING_START, before) and looks_random(value))
    return value if starts_line and re.match(_LINE_END, after) and _is_a_setting(name, value) else None


def _is_a_setting(name: str, value: str) -> bool:
    """YAML's `token: swordfish`, and not a form's `Cookies: twelve` or `token: 0.002`."""
    if len(value) < 4 or value.lower() in _SWITCHES or re.fullmatch(r"\d+\.\d+|\d{1,5}", value):
        return False
    return not name.istitle() or any(char.isdigit() for char in value)


def _is_code(name: str, sign: str, value: str, after: str) -> bool:
    """Whether an unquoted value is a variable, an expression or a type. In doubt it is a secret."""
    if re.fullmatch(r"\$[A-Z_][A-Z0-9_]*", value) or (value == "$" and after.startswith(("{", "("))):
        return True
    if name.rpartition(".")[2] == "token" and _is_a_parsers_token(sign, value, after):
        return True
    if len(value) > _LONGEST_NAME or not re.fullmatch(_PATH, value):
        return False
    if not _is_made_of_words(value + re.split(r"""[\s"'`\\]""", after)[0]):
        return False
    if re.match(r"\((?!\d)|\[(?!\d{3})", after) or re.match(_HOLDERS, value):
        return True
    words = re.findall(_WORD, value)
    if not words or any(char.isdigit() for char in value):
        return False
    echoes_name = words[-1].lower().removesuffix("s") == re.findall(_WORD, name)[-1].lower().removesuffix("s")
    is_everyday, is_spaced = name.lower() in _EVERYDAY_WORDS, sign.startswith(" ")
    if echoes_name and ("." in value or "." in name or after.startswith((",", ")", "}", ";"))):
        return True
    goes_on = re.match(r" (?:or|if|and|\|\||\?\??|\+) ", after) is not None
    if sign.strip() == ":":
        return bool(re.match(r" [|=] ", after)) or (echoes_name and is_everyday and value[0].isupper())
    return (is_spaced and (echoes_name or goes_on)) or (echoes_name and goes_on)


def _is_a_parsers_token(sign: str, value: str, after: str) -> bool:
    """A token that grants access is neither this short nor two words, as a password may be. One word may be either."""
    if sign.strip() != "=":
        return False
    if not sign.startswith(" "):
        return bool(re.fullmatch("[a-z]{1,3}", value)) and after.startswith((",", ")"))
    return bool(re.match(_PARSERS_TOKEN, value + after))


def _is_made_of_words(text: str) -> bool:
    """A generated password changes case too often for that, or has signs that code does not."""
    words, letters = re.findall(_WORD, text), sum(map(str.isalpha, text))
    is_choppy = len(text) > 7 and 5 * len(words) > 2 * letters
    return not (is_choppy or len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", text)) > 2 or re.search(r"[@#$%^~]|!\w", text))


def _variable_secret(match: re.Match[str]) -> str | None:
    name, value = match["name"], match["value"]
    if not names_secret(name, value) or value.lower().rstrip(",;)") in _NOT_VALUES:
        return None
    if match.groupdict().get("quote"):
        return value
    start = re.split(r"[(\[{,;)]", value)[0]
    is_template = re.match(r"\$?[<{(\[]", value) and re.fullmatch(r"[\w$.,:<>{}()\[\]-]+", value)
    if is_template and _is_made_of_words(value.lstrip("$")):
        return None
    return None if _is_code(name, match["sign"], start, value[len(start) :]) else value


def _mentioned_secret(match: re.Match[str]) -> str | None:
    """With no sign of an assignment, only a value that no person would write as a word or a label counts."""
    value = match["value"]
    changes = len(re.findall(r"(?=[A-Za-z]\d|\d[A-Za-z])", value))
    is_chosen = changes and match["word"].lower().endswith(("password", "passphrase")) and "pass" not in value
    is_likely = changes > 2 or is_chosen
    return value if is_likely and _is_secret_word(match) and not value.startswith(("0x", "http", "$")) else None


def _literal_secret(match: re.Match[str]) -> str | None:
    is_template = re.search(r"\{\w*\}|%(?:\(\w+\))?s$|^[$:?]", match["value"])
    is_value = match["value"].lower() not in _NOT_VALUES and not is_template
    return match["value"] if is_value and (match["word"] is None or _is_secret_word(match)) else None


def _is_secret_word(match: re.Match[str]) -> bool:
    return is_secret_name(match.string[max(0, match.start() - NAME_TAIL) : match.end("word")])


def _paired_secret(match: re.Match[str]) -> str | None:
    is_reference = match["value"].startswith(("$(", "${", "{{"))
    return None if is_reference or match["value"].lower() in _NOT_VALUES else named_secret(match)


_Q = r"""(?:\\{0,7}["'])"""
_BLANK = r"(?:\s|\\{1,4}[rnt])"
_TAG = r"(?<=: )(?:!!|&)[\w-]{1,40}+ (?!#)"
_BLOCK = rf"(?:{_TAG})?+(?:[|>][+-]?{_BLANK}{{1,80}}+)?+"  # YAML may tag a value, or put it on the next line
_REST_OF_LINE = r"""(?:(?: [^\s"'\\#}]{1,256}+){1,16}+(?=$|[\r\n]|\\+[rn]| #|["'][,\]})]))?"""
_IS = rf"{_Q}?[ \t]{{0,8}}[:=][ \t]{{0,8}}"
_QUOTED = r"(?:(?!(?P=quote)).){1,4096}"
_NAME_FIELD = rf"(?i:name|key){_IS}{_Q}?(?P<name>[\w.-]{{3,120}}+){_Q}?"
_VALUE_FIELD = (
    rf"(?i:value){_IS}{_BLOCK}(?P<quote>{_Q})?+"
    rf"""(?P<value>(?(quote){_QUOTED}|[^\s"'\\]{{0,4096}}[^\s"'\\,}}]{_REST_OF_LINE}))"""
)
_NEXT_FIELD = rf",?{_BLANK}{{0,80}}+(?:#[^\n\\]{{0,200}}+{_BLANK}{{1,80}}+)?+{_Q}?"
_PAIR_HINT = (
    r"""(?i:name|key)\\*["']?\s*[:=]\s*\\*["']?[\w.-]*(?i:pass|pw|secret|token|key|cred|auth|cookie|salt|pin|cv|jwt)"""
)
_NAME = rf"(?P<word>(?i:{SECRET_WORDS}))"
# What stands between a name and its literal in Go, typed Python or TypeScript, a subscript, PHP and SQL.
_OTHER_SIGNS = rf"""[ \t]?:= ?|: ?(?:str|[Ss]tring|&str|SecretStr) ?= ?|{_Q}\] ?= ?|{_Q}? ?=> ?"""
_LEADS = (
    r"(?i:identified by|(?:with|encrypted|login) password) |\.set_?(?i:password|api_?key)\("
    rf"|auth ?= ?(?:HTTPBasicAuth)?\({_Q}[\w.@-]{{0,80}}{_Q}, ?"
)
_LEAD_WORDS = r"identified by|with pass|encrypted pass|login pass|\.set|auth"
# Prose, Markdown, a table, a Dockerfile or a command's arguments.
_LOOSE_GAP = rf"(?:{_Q}, ?|[*`]{{0,2}}(?::[*`]{{0,2}}| is:?| ?\|)? )(?:[*`]{{1,2}}|{_Q})?"

ASSIGNMENTS = (
    Rule(
        "secret",
        WordPattern(
            rf"{SECRET_WORDS}|{_LEAD_WORDS}",
            rf"(?:{_NAME}(?:{_OTHER_SIGNS})|{_LEADS})(?P<quote>{_Q})(?P<value>{_QUOTED})",
        ),
        rf"(?:(?i:{SECRET_WORDS})(?:{_OTHER_SIGNS})|{_LEADS}){_Q}".replace("{0,80}", "*").replace("{0,7}", "*"),
        _literal_secret,
    ),
    Rule(
        "secret",
        WordPattern(SECRET_WORDS, rf"{_NAME}{_LOOSE_GAP}(?P<value>[\w+/@#$%!-]{{7,256}}[\w=])(?![\w(]|\.\w)"),
        rf"(?i:{SECRET_WORDS}){_LOOSE_GAP}[\w+/@#$%!-]*(?:[A-Za-z]\d|\d[A-Za-z])".replace("{0,7}", "*"),
        _mentioned_secret,
    ),
    # Kubernetes, Terraform and .NET give a variable's name and its value a field each.
    Rule("secret", ascii_pattern(_NAME_FIELD + _NEXT_FIELD + _VALUE_FIELD), _PAIR_HINT, _paired_secret),
    Rule(
        "secret",
        ascii_pattern(rf"(?:- |\{{ ?{_Q}?){_VALUE_FIELD}{_Q}?{_NEXT_FIELD}{_NAME_FIELD}"),
        _PAIR_HINT,
        _paired_secret,
    ),
    Rule(  # as in a .env file, where punctuation does not end a value
        "secret",
        ascii_pattern(
            rf"""(?:(?<![^\s"'])|(?<=\\n))(?P<name>{VARIABLE}){_Q}?(?P<sign>=| = |: )(?P<quote>{_Q})?+"""
            rf"""(?P<value>(?(quote){_QUOTED}|(?![=|>]|{_TAG})[^\s"'`\\]{{0,4096}}[^\s"'`\\,;]))"""
        ),
        NAME_HINT,
        _variable_secret,
    ),
    Rule(  # nor does it on a line that holds only one setting
        "secret",
        ascii_pattern(
            r"(?:(?m:^)|(?<=\\n))[ \t]{0,80}+(?:- )?(?P<name>[\w.-]{3,60}+)(?P<sign> ?= ?|: )"
            r"""(?=[^\s\\]{0,256}?[,;&<>(){}\[\]][^\s,;)}\]\\])(?P<value>[^\s"'`\\=]{6,256}+)(?=$|[\r\n]|\\[rn])"""
        ),
        NAME_HINT,
        _variable_secret,
    ),
    Rule(
        "secret",
        WordPattern(
            SECRET_WORDS,
            rf"{_NAME}{_Q}?(?P<sign>[ \t]{{0,8}}[:=])(?![=>])[ \t]{{0,8}}{_BLOCK}"
            rf"""(?:b?(?P<quote>{_Q}))?(?P<value>(?(quote){_QUOTED}|(?!`)[^\s"'\\,;&<>(){{}}\[\]]{{1,4096}}))""",
        ),
        NAME_HINT,
        _assigned_secret,
    ),
)
