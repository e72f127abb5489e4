import os
import socket
import subprocess
import sys
import time

import grpc
import pytest
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from spanscore_collector.receivers.access import SESSION_SECONDS
from spanscore_console.server.peer import is_own_account, is_own_process
from support.otlp import as_protobuf, span
from support.serving import receive

PAGE = [Route("/{anything:path}", lambda request: PlainTextResponse("private"), methods=["GET", "POST"])]
REQUEST = as_protobuf([span()])


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with receive(tmp_path_factory.mktemp("local") / "spans.duckdb", reader_routes=PAGE) as collector:
        yield collector


@pytest.fixture(scope="module")
def with_tokens(tmp_path_factory):
    db = tmp_path_factory.mktemp("guarded") / "spans.duckdb"
    with receive(db, send_token="sending", read_token="reading", reader_routes=PAGE) as collector:
        yield collector


@pytest.fixture
def guarded(with_tokens):
    with_tokens.client.cookies.clear()
    return with_tokens


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://elsewhere.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"host": "rebound.example:4318", "origin": "http://rebound.example:4318"},
        {"host": "localhost.rebound.example"},
        {"host": "[not an address"},
    ],
)
def test_a_page_on_another_origin_can_neither_write_nor_read(local, headers):
    responses = [local.post(REQUEST, headers=headers), local.post(b"", "/page", headers=headers)]
    responses += [local.client.get(path, headers=headers) for path in ("/page", "/healthz")]
    assert [response.status_code for response in responses] == [403] * 4
    preflight = local.client.options("/v1/traces", headers=headers | {"access-control-request-method": "POST"})
    assert "access-control-allow-origin" not in preflight.headers


@pytest.mark.parametrize("host", ["localhost:4318", "127.0.0.1", "[::1]:4318"])
def test_this_machine_needs_no_token(local, host):
    headers = {"host": host, "origin": f"http://{host}"}
    assert local.post(REQUEST, headers=headers).status_code == 200
    page = local.client.get("/page", headers=headers)
    assert (page.text, page.headers["x-frame-options"]) == ("private", "DENY")


@pytest.mark.parametrize(("destination", "status"), [("document", 200), ("script", 403), ("iframe", 403)])
def test_another_site_may_link_but_not_embed(local, destination, status):
    headers = {"sec-fetch-site": "cross-site", "sec-fetch-dest": destination}
    assert local.client.get("/page", headers=headers).status_code == status


def test_each_token_opens_only_its_own_door(guarded):
    attempts = [{}, bearer("wrong"), {"authorization": "Basic !"}, bearer("sending"), bearer("reading")]
    assert [guarded.post(REQUEST, headers=headers).status_code for headers in attempts] == [401, 401, 401, 200, 401]
    pages = [guarded.client.get("/page", headers=headers) for headers in attempts]
    assert [page.status_code for page in pages] == [401, 401, 401, 401, 200]
    assert guarded.client.get("/healthz").status_code == 200


@pytest.mark.parametrize(("method", "path"), [("GET", "/v1/traces"), ("POST", "/healthz"), ("GET", "/login/x")])
def test_no_open_path_leads_to_a_readers_route(guarded, method, path):
    assert guarded.client.request(method, path, headers=bearer("sending")).status_code == 401
    browser = {"accept": "text/html", "host": "[not an address"}
    assert guarded.client.request(method, path, headers=browser).status_code in (303, 401)


def test_with_a_token_the_server_may_have_any_name(guarded):
    assert guarded.post(REQUEST, headers=bearer("sending") | {"host": "traces.internal"}).status_code == 200
    assert guarded.client.get("/page", headers=bearer("reading") | {"host": "traces.internal"}).status_code == 200


def test_grpc_needs_the_senders_token(guarded):
    with grpc.insecure_channel(guarded.grpc_address) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        calls = [export.future(REQUEST, metadata=list(h.items())) for h in ({}, bearer("reading"), bearer("sending"))]
        assert [call.code().name for call in calls] == ["UNAUTHENTICATED", "UNAUTHENTICATED", "OK"]


@pytest.mark.parametrize(("secret_key", "status"), [("sending", 200), ("wrong", 401)])
def test_langfuses_path_and_keys(guarded, secret_key, status):
    response = guarded.client.post("/api/public/otel/v1/traces", json={}, auth=("any-public-key", secret_key))
    assert response.status_code == status


def test_with_only_a_senders_token_nobody_reads(tmp_path):
    with receive(tmp_path / "spans.duckdb", send_token="sending", reader_routes=PAGE) as collector:
        for headers in ({}, bearer("sending"), bearer("")):
            response = collector.client.get("/page", headers={name: value.strip() for name, value in headers.items()})
            assert response.status_code == 403
            assert "--read-token" in response.json()["message"]


def test_a_browser_signs_in_with_the_read_token(guarded, monkeypatch):
    browser = guarded.client
    form = browser.get("/page?q=a%26b", headers={"accept": "text/html"}, follow_redirects=True)
    assert 'type="password"' in form.text
    assert browser.post(form.url, data={"token": "sending"}).status_code == 403

    assert browser.post(form.url, data={"token": "x" * 10_000}).status_code == 413

    signed_in = browser.post(form.url, data={"token": "reading"})
    assert signed_in.headers["location"] == "/page?q=a%26b"
    assert "HttpOnly" in signed_in.headers["set-cookie"]
    assert "reading" not in signed_in.headers["set-cookie"]
    assert browser.get("/page").text == "private"
    assert browser.post("/page", headers={"origin": "https://elsewhere.example"}).status_code == 403
    assert guarded.post(REQUEST).status_code == 401

    session = browser.cookies["spanscore_session"]
    browser.cookies.clear()
    assert browser.get("/page", headers={"cookie": f"spanscore_session=9{session}"}).status_code == 401
    later = time.time() + SESSION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert browser.get("/page", headers={"cookie": f"spanscore_session={session}"}).status_code == 401


@pytest.mark.parametrize(
    "target", ["https://elsewhere.example", "//elsewhere.example", "/\\elsewhere", "/\t/elsewhere"]
)
def test_signing_in_never_leads_to_another_site(guarded, target):
    response = guarded.client.post("/login", params={"next": target}, data={"token": "reading"})
    assert response.headers["location"] == "/"


AS_ANOTHER_ACCOUNT = """
import encodings.idna, http.client, os, sys
port, method, path, *headers = sys.argv[1:]
os.setuid(65534)
connection = http.client.HTTPConnection("127.0.0.1", int(port))
connection.request(method, path, b"{}", dict(header.split(": ") for header in headers))
print(connection.getresponse().status)
"""


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can act as another account")
def test_another_account_on_this_machine_may_send_but_reads_only_with_a_token(local, guarded):
    def status(collector, *request):
        command = [sys.executable, "-c", AS_ANOTHER_ACCOUNT, str(collector.client.base_url.port), *request]
        return int(subprocess.check_output(command))

    owners = local.client.get("/page")
    host, port = owners.extensions["network_stream"].get_extra_info("client_addr")
    assert owners.text == "private"
    assert status(local, "GET", "/page") == status(local, "POST", "/page") == 403
    assert status(local, "GET", "/page", f"x-forwarded-for: {host}:{port}") == 403
    assert status(local, "POST", "/v1/traces", "content-type: application/json") == 200
    assert status(local, "GET", "/healthz") == 200
    assert status(guarded, "GET", "/page", "authorization: Bearer reading") == 200


@pytest.mark.parametrize("is_own", [is_own_account, is_own_process])
@pytest.mark.parametrize(("host", "dialled"), [("127.0.0.1",) * 2, ("127.0.0.1", "::ffff:127.0.0.1"), ("::1",) * 2])
def test_the_owner_is_known_by_a_socket_only_while_it_is_open(is_own, host, dialled):
    try:
        listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        client = socket.create_connection((dialled, listener.getsockname()[1]))
    except OSError:
        pytest.skip("this machine has no IPv6")
    with listener, client, listener.accept()[0] as accepted:
        ends = accepted.getpeername()[:2], accepted.getsockname()[:2]
        assert is_own(*ends)
        client.close()
        assert not is_own(*ends)
