"""Lets a browser trade the read token for a session cookie. The token is posted, so it is never part of a URL."""

import re
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from spanscore_collector.receivers import SESSION_SECONDS, Access
from spanscore_console.server.guard import LOGIN_PATH, SESSION_COOKIE

_MAX_FORM_BYTES = 8192
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")  # browsers read //host and /\host as another site
_POLICY = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'"
}

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>Sign in · spanscore</title>
<style>
  body { font: 16px/1.5 system-ui, sans-serif; display: grid; place-items: center; min-height: 90vh; margin: 0 }
  form { display: grid; gap: .6rem; width: min(22rem, 90vw) }
  input, button { font: inherit; padding: .5rem .7rem }
  p { margin: 0; min-height: 1.5em; color: light-dark(#b42318, #fda29b) }
</style>
<form method="post">
  <h1>spanscore</h1>
  <input autocomplete="username" value="reader" hidden>
  <label for="token">Read token</label>
  <input id="token" name="token" type="password" autocomplete="current-password" required autofocus>
  <button>Sign in</button>
  <p role="alert">%s</p>
</form>
</html>
"""


def login_route(access: Access) -> Route:
    async def login(request: Request) -> Response:
        wanted = request.query_params.get("next", "/")
        onward = RedirectResponse(wanted if _LOCAL_PATH.fullmatch(wanted) else "/", 303)
        if not access.read_token:
            return onward
        if request.method != "POST":
            return HTMLResponse(_PAGE % "", headers=_POLICY)
        if not access.is_read_token(await _posted_token(request)):
            return HTMLResponse(_PAGE % "That is not the read token.", 403, _POLICY)
        is_secure = request.url.scheme == "https"
        onward.set_cookie(SESSION_COOKIE, access.new_session(), SESSION_SECONDS, secure=is_secure, httponly=True)
        return onward

    return Route(LOGIN_PATH, login, methods=["GET", "POST"], max_body_size=_MAX_FORM_BYTES)


def logout_route() -> Route:
    def logout(request: Request) -> Response:
        response = RedirectResponse(LOGIN_PATH, 303)
        response.delete_cookie(SESSION_COOKIE, httponly=True)
        return response

    return Route("/logout", logout, methods=["POST"], max_body_size=_MAX_FORM_BYTES)


async def _posted_token(request: Request) -> str:
    form = await request.body()
    return parse_qs(form.decode(errors="replace")).get("token", [""])[0].strip()
