"""What secrets look like.

With the modules beside this one, these are always masked:
- well-known API key formats, bearer tokens, JWTs, private keys and cookies;
- passwords, tokens, keys and signatures in URLs, and the URLs of Slack, Discord and Telegram hooks;
- the value under a name that ends in password, secret, token, api_key, authorization or the like, but not max_tokens,
  token_count, next_page_token or session_id. The name may be an argument, an attribute, a JSON key, a header, an XML
  element, a command's --option, a field in a pydantic error, an assignment in code or SQL, or name=value in a text. In
  prose, the value must look generated. A tool's schema for such a parameter loses only its default and examples;
- settings in .env files and YAML, Kubernetes' name and value pairs, any SOME_KEY whose value looks like a key, and the
  passwords given to curl, mysql, docker login and a few other programs;
- card numbers with a known issuer's prefix and a right Luhn digit, and dashed US social security numbers, unless the
  key or the words before call it an order, tracking or part number.

Code such as `token = tokens[i]` and stand-ins such as YOUR_API_KEY stay, though what is in doubt is masked, even
{"token": "ETH"}. That changes about one line in 6,000 of Python's standard library and five other packages, and nothing
in 11 MB of public answers, documents and agent runs.
"""

import re

from spanscore.redaction.assignments import ASSIGNMENTS
from spanscore.redaction.commands import COMMANDS
from spanscore.redaction.names import NAME_HINT, SECRET_WORDS, is_secret_name, named_secret
from spanscore.redaction.personal import PERSONAL
from spanscore.redaction.rule import Rule, ascii_pattern, looks_random

__all__ = ["PERSONAL", "SECRETS", "Rule", "is_secret_name"]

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
    ("shp(?:at|ss|ca|pa)_|do[opr]_v1_|dapi", "[0-9a-f]", 32),  # Shopify, DigitalOcean, Databricks
    (r"hv[sb]\.|GOCSPX-|sb_secret_|ATATT3", r"[\w=-]", 24),  # Vault, Google OAuth, Supabase, Atlassian
    ("lin_api_|ntn_", "[A-Za-z0-9]", 36),  # Linear, Notion
]

_KEYS = "|".join(f"(?:{prefix}){chars}{{{least},}}" for prefix, chars, least in _KEY_FORMATS)
_KEY_HINTS = "|".join(f"(?:{prefix}){chars}{{8}}" for prefix, chars, _ in _KEY_FORMATS)


def _random_value(match: re.Match[str]) -> str | None:
    return match["value"] if looks_random(match["value"]) else None


SECRETS = (
    Rule(
        "secret",
        ascii_pattern(
            r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:[\w\s+/=\\:,]|-(?!-))*+(?:-----END [A-Z ]+-----)?"
        ),
        "PRIVATE KEY",
    ),
    Rule("secret", ascii_pattern(rf"{_START}(?!sk-learn)(?:{_KEYS})"), _KEY_HINTS),
    Rule("secret", ascii_pattern(rf"{_START}(?<![_-])eyJ[\w-]{{8,}}+\.[\w-]{{4,}}+\.[\w-]*"), r"eyJ[\w-]{8}"),
    Rule(
        "secret",
        ascii_pattern(rf"{_START}(?i:bearer) +(?P<value>[\w.~+/-]{{5,}}[\w~+/]=*)"),
        r"(?i:bearer) +[\w.~+/-]{6}",
        _random_value,
    ),
    Rule(
        "secret",
        ascii_pattern(
            r"""(?i:authorization)[\\"']{0,4}[:=][ \\"']{0,5}(?i:basic|bearer|token) (?P<value>[\w.~+/=-]+)"""
        ),
        NAME_HINT,
    ),
    Rule(
        "secret",
        ascii_pattern(
            r"""(?i:password|passcode) is:? ["']?(?=[^\s\d]{0,64}\d)(?P<value>[^\s"'\\]{3,128}[^\s"'\\.,])"""
        ),
        r"(?i:password|passcode) is:? \S*\d",
    ),
    Rule("secret", ascii_pattern(r"""(?i:cookie): *(?P<value>[\w.-]{1,64}=[^\r\n"'\\]{1,4096})"""), NAME_HINT),
    Rule(  # Google's keys and signed links
        "secret",
        ascii_pattern(r"[?&](?i:key|sig|(?:x-amz-|x-goog-)?signature)=(?=[^&\s]{0,64}\d)(?P<value>[\w%+/=-]{16,1024})"),
        r"(?i:key|sig|signature)=[\w%+/=-]{16}",
    ),
    Rule(
        "secret", ascii_pattern(r"""://[^\s:/@"']{0,128}:(?P<value>[^\s/"]{1,256})@"""), r":\\*/\\*/[^\s:/@]*:[^\s/]+@"
    ),
    Rule(
        "secret", ascii_pattern(r"://(?P<value>[\w-]{20,256}+):?@"), r"/[\w-]{20,}:?@"
    ),  # a token in place of the user
    Rule(  # the URLs of chat webhooks and bots are their keys
        "secret",
        ascii_pattern(
            r"(?:slack\.com/services/|discord(?:app)?\.com/api/webhooks/|/bot\d{6,12}:)(?P<value>[\w/-]{20,256})"
        ),
        r"slack\.com\\*/services|api\\*/webhooks|/bot\d{6,12}:",
    ),
    Rule(  # a line of .pgpass
        "secret",
        ascii_pattern(
            r"""(?:(?<![^\s"'])|(?<=\\n))[\w.*-]{1,253}+:(?:[56]43\d|\*)(?::[A-Za-z_*][\w.@-]{0,62}+){2}:"""
            r"""(?P<value>[^\s"'\\]{1,256})"""
        ),
        r":(?:[56]43\d|\*):[\w.@*-]+:[\w.@*-]+:",
    ),
    *COMMANDS,
    Rule(  # a header, as Python shows a pair
        "secret",
        ascii_pattern(
            r"\(b?'(?P<name>\w{1,20}-[\w-]{1,40}+|(?i:authorization|cookie))', b?'(?P<value>[^']{1,4096})'\)"
        ),
        NAME_HINT,
        named_secret,
    ),
    Rule(  # pydantic's errors name a field, and quote its value on the next line
        "secret",
        ascii_pattern(r"(?m:^)(?P<name>[\w.-]{3,200}+)\n  .{0,300}?, input_value=(?P<value>.{1,300}?), input_type="),
        "input_value=",
        named_secret,
    ),
    Rule(
        "secret",
        ascii_pattern(r"<(?P<name>[\w:.-]{3,60}+)(?: [^<>]{0,300}+)?>(?P<value>[^<\n]{1,4096}+)</(?P=name)>"),
        rf"(?i:{SECRET_WORDS}|[/:](?:auth|pin|pass))>",
        named_secret,
    ),
    *ASSIGNMENTS,
)
