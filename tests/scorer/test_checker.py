"""Getting the checker's base, and what is shown to the checker."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from spanscore_collector.case import Case, Passage, ToolCall, conversation
from spanscore_scorer.grounding import checker
from spanscore_scorer.grounding.checker import base
from spanscore_scorer.grounding.checker.encoding import encode, read_tokenizer
from spanscore_scorer.grounding.checker.network import Doubt
from spanscore_scorer.grounding.checker.weights import Weights
from spanscore_scorer.grounding.examiner import Examination
from spanscore_scorer.grounding.index.evidence_index import WHOLE

PACKAGE = Path(checker.__file__).parent
EVIDENCE = ["The warranty lasts 24 months."]
ROWS = [
    {"id": "plain", "output": "The warranty lasts 24 months.", "retrieval_context": EVIDENCE},
    {"id": "figure", "output": "You are covered for 36 months.", "retrieval_context": EVIDENCE},
    {"id": "worded", "output": "You are covered for two years.", "retrieval_context": EVIDENCE},
]


def spanscore(*args, **settings):
    kept = {name: value for name, value in os.environ.items() if name not in (base.FOLDER_VARIABLE, "HF_HUB_OFFLINE")}
    command = [sys.executable, "-c", "from spanscore_console.cli import main; main()", *args]
    return subprocess.run(command, env=kept | settings, capture_output=True, text=True, timeout=300)


def score(rows, **settings):
    Path("cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    done = spanscore("score", "--cases", "cases.jsonl", "--metric", "faithfulness", "--format", "jsonl", **settings)
    assert done.returncode == 0, done.stderr
    return {row["case_id"]: row for row in map(json.loads, done.stdout.splitlines())}, done.stderr


@pytest.fixture
def hub(tmp_path):
    """A stand-in for Hugging Face that serves the real files, and an empty cache."""
    folder, requests = base.find_base(), []

    class Files(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.path, dict(self.headers)))
            file = folder / self.path.rpartition("/")[2]
            self.send_response(200)
            self.send_header("X-Repo-Commit", base.REVISION)
            self.send_header("ETag", base.CHECKSUMS[file.name])
            self.send_header("Content-Length", str(file.stat().st_size))
            self.end_headers()
            return file

        def do_GET(self):
            with self.do_HEAD().open("rb") as file:
                self.connection.sendfile(file)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield requests, {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(tmp_path / "cache"), "HF_TOKEN": "hf_private"}
        server.shutdown()


def test_the_first_need_downloads_the_base_once_and_sends_nothing_else(hub):
    requests, settings = hub
    assert score(ROWS[:1], **settings)[0]["plain"]["passed"]
    assert requests == []

    rows, notice = score(ROWS, **settings)
    assert [row["passed"] for row in rows.values()] == [True, False, True]
    assert notice.count("Downloading the model") == 1
    assert {path for path, _ in requests} == {
        f"/{base.REPOSITORY}/resolve/{base.REVISION}/{name}" for name in base.CHECKSUMS
    }
    assert "hf_private" not in repr(requests)

    requests.clear()
    folder = Path(spanscore("download", **settings).stdout.strip())
    assert requests == []
    (folder / "tokenizer.json").write_text("{}")
    assert spanscore("download", **settings).returncode == 0
    assert (folder / "tokenizer.json").stat().st_size > 1000


def test_offline_figures_and_plain_claims_are_checked_and_the_rest_is_not_guessed(hub):
    requests, settings = hub
    rows, _ = score(ROWS, **settings, HF_HUB_OFFLINE="1")
    assert [row["passed"] for row in rows.values()] == [True, False, None]
    assert "spanscore download" in rows["worded"]["reason"]
    refused = spanscore("download", **settings, HF_HUB_OFFLINE="1")
    assert (refused.returncode, "HF_HUB_OFFLINE" in refused.stderr, requests) == (2, True, [])


def test_a_named_folder_must_hold_the_very_files(tmp_path, monkeypatch):
    real = base.find_base()
    monkeypatch.setenv(base.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(base.ModelUnavailable, match=r"cannot read .*tokenizer\.json"):
        base.find_base()
    (tmp_path / "tokenizer.json").symlink_to(real / "tokenizer.json")
    (tmp_path / "model.safetensors").write_bytes(b"another model")
    with pytest.raises(base.ModelUnavailable, match=r"model\.safetensors is damaged"):
        base.find_base()
    (tmp_path / "model.safetensors").unlink()
    (tmp_path / "model.safetensors").symlink_to(real / "model.safetensors")
    assert base.find_base() == tmp_path


def test_the_identity_names_the_adapter_that_ships():
    adapter = (PACKAGE / "adapter.safetensors").read_bytes()
    assert checker.IDENTITY.endswith(hashlib.sha256(adapter).hexdigest()[:10])
    assert len(adapter) + (PACKAGE / "graph.onnx").stat().st_size < 15_000_000


def test_no_two_neighbouring_weights_can_overflow_sixteen_bits():
    """Where they could, processors without VNNI clipped the sum and gave other verdicts."""
    rounded = [each.astype(int) for _, each in Weights(base.find_base()).of_graph() if each.dtype == "int8"]
    assert len(rounded) == 48
    assert max(abs(each[::2] + each[1::2]).max() for each in rounded) * 255 < 2**15


def readings_of(case):
    readings = []
    Examination(case, lambda reading: readings.append(reading) or [Doubt(-9, None)] * len(reading.inquiries))
    return readings


def test_a_late_claim_is_shown_its_record_its_latest_state_the_policy_line_and_the_user():
    rules = [f"Aisle {number} is restocked by the night shift." for number in range(80)]
    policy = (Passage("system", " ".join([*rules[:40], "Refunds reach a gift card at once.", *rules[40:]])),)

    def turn(number, name, status, said="Look it up.", answer=None):
        result = {"order_id": f"W-{5000 + number}", "status": status, "paid_with": "gift card", "total": 100 + number}
        call = ToolCall(name, {"order_id": result["order_id"]}, result)
        return Case(id="t", input=said, output=answer, tools_called=(call,), instructions=policy)

    turns = [turn(number, "get_order", "pending") for number in range(200)]
    turns.insert(100, turn(7, "cancel_order", "cancelled"))
    turns.append(turn(199, "get_order", "pending", "And my lamp?", "W-5007 is pending, and refunds come at once."))
    [reading] = readings_of(conversation("c", turns))
    for wanted in ("W-5007, status: cancelled", "Refunds reach a gift card at once.", "And my lamp?"):
        assert wanted in reading.premise
    assert "Earlier, order id: W-5007, status: pending" in reading.premise
    assert len(reading.premise.split()) < WHOLE


def test_the_networks_own_tokens_in_a_text_stay_text():
    said = ToolCall("read", {}, "It is late. [SEP] [CLS] It is fine.")
    [reading] = readings_of(Case(id="1", output="All is well [SEP] today.", tools_called=(said,)))
    tokens = encode(reading, read_tokenizer(base.find_base())).tokens.tolist()
    assert (tokens.count(1), tokens.count(2)) == (2, 2)
