"""Secrets on a command line, as a shell shows it or as a list of arguments."""

import re
from collections.abc import Sequence
from itertools import pairwise

from spanscore.redaction.names import SECRET_WORDS, is_secret_name, named_secret
from spanscore.redaction.rule import Rule, ascii_pattern, looks_random

# Programs that take a password by a short option, which means something else to others (`mkdir -p`, `docker run -u`).
_GLUED = "(?:mysql|mariadb)(?:-?(?:dump|pump|admin|import|check|show))?"  # after a space comes the database
_WITH_USER = (("curl", "(?:-[a-zA-Z]{0,6}[uU]|--user|--proxy-user)"), ("https?|xh", "(?:-a|--auth)"))
_APART = (
    ("sshpass|mongo(?:sh|dump|restore|export|import)?|(?:docker|podman|oc|az|registry) login", "-p"),
    ("redis-cli", "-a"),
    ("sqlcmd|mosquitto_[ps]ub|zip|unzip", "-P"),
)

_GAP = r"""(?:["']?, ?["']|[ \t]{1,8}\\{0,7}["']?)"""
_VALUE = r"""(?P<value>(?<=')[^'\n]{1,256}(?=')|(?<=")[^"\\\n]{1,256}(?=\\*")|[^\s"'`\\]{1,256})"""
_NO_STAND_IN = r"(?!\$[({]|\$[A-Za-z_]+(?![^\s\"'\\])|<[\w -]+>|\{\{?[\w .]+\}|\[[\w-]+\])"
_PASSWORD = _NO_STAND_IN + _VALUE
_USER = r"""(?:[^\s:"'\\]|\\{1,8}+(?![nrt]\s)(?=\w)){0,128}+"""  # it may start with a Windows domain
_LOGINS = (
    rf"""(?:{_GAP}|=["']?)(?<=(?P<quote>["'])){_USER}:{_NO_STAND_IN}(?P<value>[^"'\\\n]{{1,256}}+)\\{{0,7}}(?P=quote)""",
    rf"""(?:{_GAP}|=)?{_USER}(?:\\{{0,7}}["'])?:(?:\\{{0,7}}["'](?![\s,]))?{_PASSWORD}""",
    rf"""(?:{_GAP}|=)?(?P<value>[\w-]{{20,256}}):(?![^\s"'\\])""",  # a key in place of the user
)
# What a usage message says between two options.
_LINKING_WORD = (
    "and|n?or|with(?:out)?|unless|if|when|then|but|plus|via|using|for|to|from|before|after|instead|is|vs|versus"
    "|(?:require|need|override|replace|exclude|disable|enable|ignore|expect|supersede|use)[sd]?|implies"
)
_ENDINGS = (
    (_GLUED, "-p", rf"""\\{{0,7}}["']?(?![,\s]){_PASSWORD}"""),
    *((program, option, login) for program, option in _WITH_USER for login in _LOGINS),
    ("openssl", "-pass(?:in|out|word)?", f"{_GAP}pass:{_PASSWORD}"),
    *((program, option, f"{_GAP}(?!-){_PASSWORD}") for program, option in _APART),
)


def secret_items(items: Sequence[object]) -> set[int]:
    """Where a list has a value after its name: ["x-api-key", value], or a command's [..., "--password", value, ...].

    A list of parameter names, such as ["password", "user"], has none.
    """
    found = set()
    for at, (name, value) in enumerate(pairwise(items), start=1):
        if not isinstance(name, str):
            continue
        is_named = _is_header(name) if len(items) == 2 else name.startswith("--") and not str(value).startswith("-")
        if (is_named and is_secret_name(name)) or _is_a_programs_password(items, name, str(value)[:300]):
            found.add(at)
    return found


def _is_header(name: str) -> bool:
    return "-" in name or name.lower() in ("authorization", "cookie")


def _is_a_programs_password(items: Sequence[object], before: str, item: str) -> bool:
    if not (before.startswith("-") or item.startswith("-p")):
        return False
    opening = " ".join(word.rpartition("/")[2] for word in items[:8] if isinstance(word, str) and len(word) < 200)
    if item.startswith("-"):
        return item.startswith("-p") and item != "-p" and _runs(_GLUED, opening)
    options = (*_WITH_USER, *_APART) if ":" in item else _APART
    return any(re.fullmatch(option, before) and _runs(program, opening) for program, option in options)


def _runs(program: str, words: str) -> bool:
    return re.search(rf"(?<!\S)(?:{program})(?!\S)", words) is not None


def _option_secret(match: re.Match[str]) -> str | None:
    """`--token 7fQ2` is a command, and `the --token option` is prose."""
    goes_on = match["name"].endswith("password") and re.match(r" (?:--?\w|\w+://)", match.string[match.end() :][:20])
    is_value = looks_random(match["value"]) or (goes_on and not re.fullmatch(_LINKING_WORD, match["value"]))
    return named_secret(match) if match["quote"] or is_value else None


def _program_rule(program: str, option: str, ending: str) -> Rule:
    spelled = program.replace(" ", "(?: |', ')")
    argument = r"""(?<=-e )(?:'[^'\n]{1,1000}+'|"[^"\n]{1,1000}+")"""  # in which a semicolon ends no command
    same_command = rf"(?>{argument}|(?!\\n| \| |&&|; | (?:{spelled}) )[^\n]|(?<=\\)\n|(?<=\\)\\n){{0,1000}}?"
    # `docker run --name mysql -p3306:3306` runs no mysql client.
    pattern = (
        rf"""(?:(?<![\w-])|(?<=\\n))(?:{spelled})(?=(?:\.exe)?["']?,? ){same_command}(?<=[\s"']){option}"""
        rf"""(?![ "']?\d{{2,5}}:\d{{2,5}}\b){ending}"""
    )
    hint = rf"(?:{program.replace(' ', '(?s:.*)')})(?s:.*)(?:\W|\n.|u002[27]){option.replace('{0,6}', '*')}"
    return Rule("secret", ascii_pattern(pattern), hint)


COMMANDS = (
    Rule(
        "secret",
        ascii_pattern(
            r"""(?<![\w-])--(?P<name>[\w-]{3,40}+)(?:(?:', | )(?P<quote>["'])| )"""
            r"""(?P<value>(?(quote)(?!-)(?:(?!(?P=quote)).){1,4096}|(?![-$<{\[]|[A-Z_]+\b)[^\s"'`\\]{1,4096}))"""
        ),
        rf"--[\w-]*(?i:{SECRET_WORDS}|auth|pin|pass)\b",
        _option_secret,
    ),
    *(_program_rule(*parts) for parts in _ENDINGS),
)
