"""Who may send and who may read. The receivers, the pages and the API all ask here.

Where no token is needed, Host must be localhost or a loopback address, which stops DNS rebinding.
"""

import hmac
import time
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from spanscore.errors import SpanscoreError
from spanscore_collector.receivers.refusal import Refusal

SESSION_SECONDS = 14 * 24 * 3600


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True, kw_only=True)
class Access:
    """With no token, this machine may send and the server's account read.

    Once senders need a token, readers need theirs too.
    """

    send_token: str | None = field(default=None, repr=False)
    read_token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for token in (self.send_token, self.read_token):
            if token is not None and not (token and token.isascii() and token.isprintable() and " " not in token):
                raise SpanscoreError("a token must be printable ASCII without spaces; try `openssl rand -hex 24`")
        if self.send_token and self.send_token == self.read_token:
            raise SpanscoreError("the sender's token and the read token must differ, or every sender could read")

    @property
    def has_tokens(self) -> bool:
        return bool(self.send_token or self.read_token)

    def check_sender(self, authorization: str) -> None:
        if self.send_token and not _same(_presented_token(authorization), self.send_token):
            raise Refusal(401, "sending needs the header `Authorization: Bearer TOKEN`, with the sender's token")

    def check_reader(self, authorization: str, session: str = "") -> None:
        if not self.has_tokens:
            return
        if not self.read_token:
            raise Refusal(403, "reading is off: the server was started without a read token (--read-token)")
        if not (self.is_read_token(_presented_token(authorization)) or self._is_session(session)):
            raise Refusal(401, "reading needs the header `Authorization: Bearer TOKEN`, with the read token")

    def is_read_token(self, token: str) -> bool:
        return self.read_token is not None and _same(token, self.read_token)

    def new_session(self) -> str:
        """A browser's stand-in for the read token. It expires, and a change of token ends it."""
        return self._signed(str(int(time.time()) + SESSION_SECONDS))

    def _is_session(self, session: str) -> bool:
        expiry = session.partition(".")[0]
        return _same(session, self._signed(expiry)) and int(expiry) > time.time()

    def _signed(self, expiry: str) -> str:
        return f"{expiry}.{hmac.digest(str(self.read_token).encode(), expiry.encode(), 'sha256').hex()}"


def check_host(host_header: str) -> None:
    """Where no token is asked for, this stops a web page whose own name has been pointed at this machine."""
    with suppress(ValueError):
        if is_loopback(urlsplit(f"//{host_header}").hostname or ""):
            return
    raise Refusal(403, "without a token, the Host header must be localhost or a loopback address")


def check_origin(origin: str | None, host_header: str) -> None:
    if origin is not None and origin.lower().partition("://")[2] != host_header.lower():
        raise Refusal(403, "requests from a web page on another origin are refused")


def _presented_token(authorization: str) -> str:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":  # Langfuse's SDKs send their secret key as the password
        with suppress(ValueError):
            return b64decode(credentials).decode().partition(":")[2]
    return credentials.strip() if scheme.lower() == "bearer" else ""


def _same(presented: str, expected: str) -> bool:
    return hmac.compare_digest(presented.encode(), expected.encode())
