"""What an endpoint's error means for the run: stop, split the question, try again, or ask in another form.

- A refused `temperature`, name for the token limit, `json_object` or system message is dropped for the rest of the run,
  and a refused `json_schema` for schemas of that size or larger.
- 429, or 402 with Retry-After: up to 10 attempts. Retry-After or Gemini's retryDelay pauses all requests, and one of
  over 5 minutes ends the run.
- 5xx, a dropped connection or a timeout: 3 attempts, or after a timeout 5 with fewer requests at once; then an error. A
  request's wait behind the run's others, in the queue of a server such as Ollama, is no part of its timeout.
- An error inside a 200, as OpenRouter sends, is treated by its code.
- A moderated or forbidden (403) case is an error. Twenty forbidden in a row end the run.
- A refused key or model, no credit, budget or daily quota left, or an endpoint that was never reachable ends the run.
  Words that the request holds too are no sign of that, since an error may quote the case.
"""

import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from spanscore_scorer.judging.faults import JudgeFailed, JudgeStopped, TooLong
from spanscore_scorer.judging.keys import Key

ATTEMPTS = 3
ATTEMPTS_WHEN_RATE_LIMITED = 10
LONGEST_WAIT = 300.0
_LONGEST_QUOTE = 500
_SHORTEST_REAL_KEY = 8

_TOO_LONG = re.compile(
    r"context.?(length|window|size|limit)|(prompt|input|request) (is )?too (long|large)|too many (input )?tokens"
    r"|exceeds the maximum number of tokens|max(imum)?.(prompt|model|input).len|string_above_max_length",
    re.I,
)
_BAD_KEY = re.compile(
    r"api.?key (is )?(not valid|invalid|expired)|(invalid|incorrect|missing).(api.?key|authorization header)"
    r"|not authenticated|unauthenticated|authentication (is )?required",
    re.I,
)
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such) model|not a valid model|model \S* ?(does not exist|not found)", re.I
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient (balance|credits)", re.I)
_BUDGET_SPENT = re.compile(  # as LiteLLM and OpenRouter say it
    r"budget.(limit |has been )?exceeded|exceeded.?budget|key limit exceeded|openrouter_\w+_(budget|limit)\b", re.I
)
# A gateway quotes Gemini's body inside its own message.
_DAILY_QUOTA = re.compile(r'"quotaId\\*":\s*\\*"\w*PerDay')
_RETRY_DELAY = re.compile(r'"retryDelay\\*":\s*\\*"(\d{1,9}(?:\.\d+)?)s\\*"')
_MODERATED = re.compile(r"moderation|flagged|content.?(filter|policy)|guardrail\b|request blocked", re.I)
_MODERATION_CODE = re.compile(r"moderation|content.?(filter|policy)|ResponsibleAIPolicy", re.I)
_BAD_GATEWAY = 502


class HttpError(Exception):
    def __init__(self, status: int, message: str, *, codes: str, wait: float | None, is_daily: bool) -> None:
        super().__init__(message)
        self.status = status
        self.codes = codes
        """What its structured fields call it. Unlike the message, they quote nothing."""
        self.wait = wait
        """The seconds that the endpoint asks for."""
        self.is_daily = is_daily


def read_error(status: int | None, body: str, headers: Mapping[str, str]) -> HttpError:
    """With no `status`, the error came inside a 200 and its code is the status."""
    error: Any = None
    with suppress(ValueError, RecursionError):
        error = json.loads(body)
    if isinstance(error, list) and error:  # Gemini's
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error
    fields = error if isinstance(error, dict) else {"message": error}
    more = metadata if isinstance(metadata := fields.get("metadata"), dict) else {}
    code = str(fields.get("code") or "")
    kind = fields.get("type") if _BUDGET_SPENT.search(str(fields.get("type"))) else None
    parts = (fields.get("message") or body, None if code.isdigit() else code, fields.get("param"), kind)
    said = " ".join(str(part) for part in (*parts, more.get("limit_source"), more.get("raw")) if part)
    flagged = "moderation" if "flagged_input" in more else None  # OpenRouter's
    codes = (code, fields.get("type"), more.get("error_type"), more.get("limit_source"), flagged)
    if status is None:
        status = int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else _BAD_GATEWAY
    delay = _RETRY_DELAY.search(body)
    wait = float(delay[1]) if delay else _retry_after(headers)
    return HttpError(
        status,
        said.encode(errors="replace").decode(),
        codes=" ".join(name for name in codes if isinstance(name, str)),
        wait=wait,
        is_daily=bool(_DAILY_QUOTA.search(body)),
    )


class Transient(JudgeFailed):
    """The same request may work later."""

    def __init__(self, message: str, *, attempts: int = ATTEMPTS, wait: float = 0.0) -> None:
        super().__init__(message)
        self.attempts = attempts
        self.wait = wait


class Refused(JudgeFailed):
    """The endpoint finds fault with the form of the request."""


class Forbidden(JudgeFailed):
    """It may be this case that is not allowed, or the key. Only what happens to other cases tells."""


def meaning(error: HttpError, *, model: str, address: str, key: Key, request: str) -> Exception:
    """Providers agree on neither statuses nor words, so both are read. The key is kept out of the message."""
    status = error.status
    said = str(error).replace(key.value, "[key]") if len(key.value) >= _SHORTEST_REAL_KEY else str(error)
    said = f"HTTP {status}: {' '.join(said.split())[:_LONGEST_QUOTE]}"
    sent = " ".join(request.lower().split())

    def says(pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(error.codes)) or any(one[0].lower() not in sent for one in pattern.finditer(said))

    if _MODERATION_CODE.search(error.codes):
        return JudgeFailed(f"the judge refused the case ({said})")
    if status == 402 and (error.wait is not None or "in_flight" in said):  # OpenRouter, while requests settle
        return _transient(error, said)
    if spent := _what_is_spent(error, said, says):
        return JudgeStopped(spent)
    if status in (400, 403) and _MODERATED.search(said):
        return JudgeFailed(f"the judge refused the case ({said})")
    if status == 401 or says(_BAD_KEY):
        return JudgeStopped(f"{address} refused the API key ({said}); {key.advice}")
    if status == 403:
        return Forbidden(f"{address} forbade the request ({said}); if it forbids every case, {key.advice}")
    if status in (404, 405) or says(_UNKNOWN_MODEL):
        return JudgeStopped(f"{address} does not serve {model} ({said}); check the model and the URL")
    # A rate limit may speak of too many tokens too. Only a request that alone is over it will never fit.
    if status == 413 or ("too large" in said if status == 429 else _TOO_LONG.search(said)):
        return TooLong(f"the question is too long for {model} ({said})")
    if status in (408, 409, 429) or status >= 500:
        return _transient(error, said)
    return Refused(f"the judge refused the request ({said})")


def _what_is_spent(error: HttpError, said: str, says: Callable[[re.Pattern[str]], bool]) -> str | None:
    if error.is_daily and error.status != 403:  # it comes with a delay of seconds all the same
        return f"the judge's daily quota is used up ({said}); run again tomorrow, or raise the quota"
    if says(_BUDGET_SPENT):
        return f"the budget that the endpoint keeps for this key is spent ({said}); run again once it is raised"
    if error.status == 402 or says(_NO_CREDIT):
        return f"the judge's account has no credit left ({said})"
    return None


def _transient(error: HttpError, said: str) -> Exception:
    wait = error.wait or 0.0
    if wait > LONGEST_WAIT:
        return JudgeStopped(f"the judge asks for a wait of {wait:.0f} s ({said}); run again later")
    attempts = ATTEMPTS_WHEN_RATE_LIMITED if error.status in (402, 429) or wait else ATTEMPTS
    return Transient(f"the judge kept failing ({said})", attempts=attempts, wait=wait)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
