"""Run by scripts/smoke where only spanscore-tracing is installed. It leaves one trace in the inbox of this folder."""

import importlib
import pkgutil
import sysconfig
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec
from pathlib import Path

import spanscore
from spanscore import guard
from spanscore.export import embedded

MAX_MEGABYTES = 22
posts = []


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        posts.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response_only(200)
        self.end_headers()


@spanscore.agent
def answer(question):
    yield "Five days."


assert not find_spec("spanscore_collector")
for module in pkgutil.walk_packages(spanscore.__path__, "spanscore."):
    if not module.name.startswith("spanscore.integrations."):  # those import the libraries that they trace
        importlib.import_module(module.name)

server = HTTPServer(("127.0.0.1", 0), Collector)
threading.Thread(target=server.serve_forever, daemon=True).start()
spanscore.init(endpoint=f"http://127.0.0.1:{server.server_port}", redact=r"ACCT-\d+")
list(answer("When is ACCT-1 refunded?"))
assert spanscore.flush()
assert b"Five days." in posts[0]
assert b"ACCT-1" not in posts[0]

embedded.DRAIN_BYTES = 1  # a drain is due, and there is nothing to do it with
spanscore.init()
list(answer("How long do refunds take?"))
assert spanscore.shutdown()
assert not guard.failures
assert not guard._warned

files = [file for file in Path(sysconfig.get_path("purelib")).rglob("*") if file.is_file() and file.suffix != ".pyc"]
megabytes = sum(file.stat().st_size for file in files) / 1e6
print(f"spanscore-tracing and its libraries take {megabytes:.1f} MB")
assert megabytes < MAX_MEGABYTES
