"""Posts a message to a webhook, in the form that the service behind its address takes."""

import re
from typing import Any
from urllib.parse import urlsplit

from spanscore.errors import SpanscoreError

TIMEOUT_SECONDS = 10

# By their paths, which stay the same across each service's many hosts and behind a proxy.
_DISCORD = re.compile(r"/api(/v\d+)?/webhooks/\d+/[\w-]+/?$")
_TEAMS_WORKFLOW = re.compile(r"/workflows/[^/]+/triggers/")
_DISCORD_CHARS = 2000
_NO_LINK_PREVIEWS = 4


def check_webhook(url: str) -> None:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    except ValueError:
        pass
    raise SpanscoreError("a webhook's address must look like https://HOST/PATH")


def post(url: str, text: str, fields: dict[str, Any]) -> None:
    """`text` is for people, and stays text whatever it holds. `fields` are for programs."""
    import httpx2

    # The path of a webhook is often its secret, so messages name only the host.
    parts = urlsplit(url)
    try:
        status = httpx2.post(url, json=_body(parts.path, text, fields), timeout=TIMEOUT_SECONDS).status_code
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise SpanscoreError(
            f"cannot reach the webhook at {parts.hostname} ({type(error).__name__}); check the address"
        ) from None
    if not 200 <= status < 300:
        raise SpanscoreError(f"the webhook at {parts.hostname} answered {status}; it will be sent again next time")


def _body(path: str, text: str, fields: dict[str, Any]) -> dict[str, Any]:
    if _DISCORD.search(path):
        content = re.sub(r"[\\*_~`|<>\[\]#]", r"\\\g<0>", text)[:_DISCORD_CHARS]
        return {"content": content, "allowed_mentions": {"parse": []}, "flags": _NO_LINK_PREVIEWS}
    # Slack reads mentions and links in angle brackets.
    body = {"text": text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"), **fields}
    if _TEAMS_WORKFLOW.search(path):
        plain = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]}  # a TextBlock reads Markdown
        card = {"type": "AdaptiveCard", "version": "1.2", "body": [plain]}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
        body |= {"type": "message", "attachments": [attachment]}
    return body
