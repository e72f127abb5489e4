"""Signing in and out, directly, over TLS and behind a proxy; and the first page of a new server."""

import re
import ssl
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from spanscore_console.server.listening import Tls
from spanscore_scorer import Golden, save_dataset
from support.otlp import trace_id
from support.pages import pages_of
from support.serving import self_signed, serve


def sign_in(page, token):
    page.get_by_label("Read token").fill(token)
    page.get_by_role("button", name="Sign in").click()


@contextmanager
def proxy_to(url, tls):
    """Ends TLS and passes requests on, with the headers that a proxy is told to set."""

    class Forward(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            upstream = HTTPConnection(urlsplit(url).netloc)
            upstream.request(self.command, self.path, body, {**self.headers, "X-Forwarded-Proto": "https"})
            reply = upstream.getresponse()
            self.send_response_only(reply.status)
            for header in reply.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.read())
            upstream.close()

        do_POST = do_GET

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls.certificate, tls.key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=proxy.serve_forever, args=[0.05]).start()
        try:
            yield f"https://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


@pytest.mark.parametrize("way", ["tls", "proxy"])
def test_signing_in_leads_to_the_page_that_was_asked_for_and_signing_out_ends_it(new_page, site, tmp_path, way):
    store, page, tls = site[0], new_page(ignore_https_errors=True), Tls(*self_signed(tmp_path))
    save_dataset("prüfung", [Golden(input="Wo ist mein Paket?")], db=store)
    with (
        pages_of(store, read_token="secret", tls=tls if way == "tls" else None) as direct,
        proxy_to(direct, tls) as proxy,
    ):
        url = direct if way == "tls" else proxy
        page.goto(f"{url}/datasets/prüfung")
        sign_in(page, "secret")
        expect(page).to_have_url(f"{url}/datasets/{quote('prüfung')}")
        assert [one["secure"] for one in page.context.cookies() if one["name"] == "spanscore_session"] == [True]
        page.get_by_role("link", name="Edit").click()
        page.get_by_label("Expected answer").fill(way)
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("status")).to_contain_text("The golden is saved.")

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Read token")).to_be_visible()
        page.goto(f"{url}/traces")
        expect(page.get_by_label("Read token")).to_be_visible()


def test_a_form_that_is_sent_after_the_token_changed_leads_to_the_sign_in_page_and_back(page, site):
    trace = f"/traces/{trace_id(1)}"
    with pages_of(site[0], read_token="first") as url:
        page.goto(url + trace)
        sign_in(page, "first")
        expect(page.locator("#scores")).to_be_visible()
    for token, buttons in (("second", ["Pass"]), ("third", ["Add to dataset", "Add"])):
        with pages_of(site[0], read_token=token, port=urlsplit(url).port):
            for name in buttons:
                page.get_by_role("button", name=name, exact=True).first.click()
            sign_in(page, token)
            expect(page).to_have_url(url + trace)
            page.wait_for_load_state()


def test_an_empty_server_names_its_own_address_and_database(page, tmp_path):
    database = tmp_path / "my traces.duckdb"
    with serve(database, "--no-grpc") as collector:
        page.goto(collector.url)
        text = page.locator("main").inner_text()
        assert f'spanscore.init(endpoint="{collector.url}")' in text and f"OTLP_ENDPOINT={collector.url}\n" in text
        assert "4318" not in text and "spanscore serve" not in text and "Sign out" not in page.content()
        for path in ("/", "/runs", "/datasets", "/labels"):
            page.goto(collector.url + path)
            commands = re.findall("spanscore (?!demo)[a-z].*", "\n".join(page.locator("pre, code").all_inner_texts()))
            assert commands and all(command.endswith(f"--db '{database}'") for command in commands)
