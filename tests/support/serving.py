"""Real collectors on free loopback ports.

`serve(db, *options)` runs the whole command as a process. `receive(db)` runs the receivers on threads of the test's
process, with no background drain: it starts in milliseconds, and requests wait in the inbox until the store is read.
"""

import datetime
import ipaddress
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from spanscore.redaction.redactor import Redactor
from spanscore_collector.receivers.access import Access
from spanscore_collector.receivers.backlog import DEFAULT_MAX_BYTES, Backlog
from spanscore_collector.receivers.grpc_receiver import start_grpc
from spanscore_collector.receivers.http_receiver import HttpReceiver
from spanscore_collector.receivers.intake import Intake
from spanscore_collector.store import Store
from spanscore_console.server.app import create_app
from spanscore_console.server.listening import WebServer, listen

SPANSCORE = [sys.executable, "-c", "from spanscore_console.cli import main; main()"]
PROTOBUF = "application/x-protobuf"
JSON = "application/json"


@dataclass
class Collector:
    db: Path
    url: str
    grpc_address: str | None
    process: subprocess.Popen | None = None
    stderr: Path | None = None

    def __post_init__(self):
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False, verify=False)

    def post(self, body, path="/v1/traces", *, headers=None):
        """Bytes go as protobuf and anything else as JSON, unless `headers` says otherwise."""
        content_type = PROTOBUF if isinstance(body, bytes) else JSON
        content = body if isinstance(body, bytes | str) else json.dumps(body)
        return self.client.post(path, content=content, headers={"content-type": content_type, **(headers or {})})

    def health(self):
        return self.client.get("/healthz").json()

    @property
    def store(self):
        return Store(self.db)

    def stop(self):
        """Sends SIGTERM and returns the exit code."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """kill -9 for the server and its drain process."""
        with suppress(psutil.NoSuchProcess):
            if self.process.poll() is None:
                server = psutil.Process(self.process.pid)
                for process in [server, *server.children()]:
                    process.kill()
        self.process.wait()


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


@contextmanager
def serve(db, *options):
    command = [*SPANSCORE, "serve", "--db", db, "--port", "0", "--grpc-port", "0", *options]
    with tempfile.NamedTemporaryFile() as output:
        stderr = Path(output.name)
        process = subprocess.Popen([str(part) for part in command], stderr=output, cwd=Path(db).parent)
        collector = Collector(Path(db), "", None, process, stderr)
        try:
            wait_until(lambda: "OTLP/HTTP on" in stderr.read_text() or process.poll() is not None)
            assert process.poll() is None, stderr.read_text()
            addresses = dict(re.findall(r"OTLP/(\w+) on (\S+)", stderr.read_text()))
            collector.url = collector.client.base_url = addresses["HTTP"]
            collector.grpc_address = addresses.get("gRPC")
            yield collector
        finally:
            collector.kill()
            collector.client.close()


@contextmanager
def receive(db, *, send_token=None, read_token=None, rules=(), max_backlog=DEFAULT_MAX_BYTES, reader_routes=()):
    access = Access(send_token=send_token, read_token=read_token)
    intake = Intake(Backlog(Store(db, create=True).inbox, max_bytes=max_backlog), Redactor(rules))
    routes = HttpReceiver(intake, access).routes()
    app = create_app(access, health=intake.health, sender_routes=routes, reader_routes=reader_routes)
    web = WebServer(app, listen("127.0.0.1", 0, option="--port"))
    grpc_server, grpc_port = start_grpc(intake, access, "127.0.0.1:0")
    thread = threading.Thread(target=web.run)
    thread.start()
    collector = Collector(Path(db), web.url, f"127.0.0.1:{grpc_port}")
    try:
        yield collector
    finally:
        collector.client.close()
        web.stop()
        grpc_server.stop(0).wait()
        thread.join()


def self_signed(folder):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=tests")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(names, False)
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert.pem", folder / "key.pem"
