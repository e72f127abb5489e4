import gzip
import json
from pathlib import Path

import pytest

from spanscore.inbox import backlog_bytes
from spanscore_collector.importing import files, importer
from spanscore_collector.otlp import sizing
from spanscore_collector.store import Store
from support.otlp import as_json, as_protobuf, chat_span, log, span, trace_id


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def pb(*numbers):
    return as_protobuf([span(trace=number) for number in numbers])


def line(number):
    return json.dumps(as_json([span(trace=number)])) + "\n"


def stored_traces():
    return sorted(int(found, 16) for found in Store().query("SELECT trace_id FROM spans")["trace_id"].to_pylist())


def test_a_folder_of_every_format(cli):
    write("in/a.pb", pb(1) + pb(2))
    write("in/deeper/b.traces.pb.gz", gzip.compress(pb(3)))
    write("in/framed.pb", b"".join(len(body).to_bytes(4) + body for body in (pb(4), pb(5))))
    write("in/pretty.json", "\n" + json.dumps(as_json([span(trace=6)]), indent=2))
    write("in/lines.json", '{"resourceMetrics": []}\n' + line(7) + "\n" + line(8).replace("\n", "\r\n"))
    write("in/lines.jsonl.gz", gzip.compress((line(9) + json.dumps(as_json([log("json")]))).encode()))
    write("in/bom.JSON", line(10).encode("utf-8-sig"))
    write("in/powershell.json", line(11).encode("utf-16"))
    write("in/c.logs.pb", as_protobuf([log("protobuf")]))
    write("in/empty.pb", b"")
    others = ["in/expected.json", "in/goldens.jsonl", "in/list.json", "in/notes\x1b[2J.txt"]
    for name, content in zip(others, ['{\n"a": 1\n}', '{"a": 1}\n{"a": 2}\n', "[1]", "hello"], strict=True):
        write(name, content)

    for _ in range(2):
        result = cli("import", "in")
    *skipped, summary = result.stderr.splitlines()
    assert skipped == [f"skipped {name}: not traces".replace("\x1b", "\\x1b") for name in others]
    assert summary == "Imported 11 span(s) and 2 log(s) from 9 file(s)."
    assert stored_traces() == list(range(1, 12))
    assert sorted(record.body for record in Store().logs(trace_id(1))) == ["json", "protobuf"]


def test_a_named_file_is_recognised_by_its_content(cli):
    write("dump", pb(1))
    write("dump.txt", "\n" + line(2))
    cli("import", "dump", "dump.txt")
    assert stored_traces() == [1, 2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.pb", pb(9)[:-5], "cut short"),
        ("text.pb", "plain words", "not OTLP protobuf"),
        ("huge.pb", b"\n\xff\xff\xff\xff\x7f", "at most 256 MiB"),
        ("cut.json", line(9)[:-20], "not valid JSON"),
        ("shape.json", '{"resourceSpans": 3}', "invalid resourceSpans"),
        ("other.json", '{"spans": []}', "no OTLP traces or logs"),
        ("cut.pb.gz", gzip.compress(pb(9))[:30], "cannot be read"),
        ("deep.json", "[" * 200_000, "too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_broken_file_gives_one_message_and_makes_no_store(cli, name, content, message):
    write(name, content)
    [error] = cli("import", name, code=2).stderr.splitlines()
    assert error.startswith(f"Error: {name}: ")
    assert message in error
    assert list(Path().iterdir()) == [Path(name)]


def test_whatever_can_be_read_is_stored_beside_what_cannot(cli):
    write("in/a.pb", b"broken")
    write("in/b.jsonl", line(1) + "{oops\n" + line(2) + line(0) + "{again")
    write("in/c.pb", as_protobuf([span(trace=3), span(trace=0)]))
    write("in/d.pb", pb(4))
    message = cli("import", "in", code=2).stderr
    assert "in/a.pb: not OTLP protobuf" in message
    assert "in/b.jsonl: line 2: not valid JSON" in message
    assert "2 lines are unreadable; 1 rejected for a trace id" in message
    assert "in/c.pb: 1 rejected for a trace id" in message
    assert stored_traces() == [1, 2, 3, 4]


def test_the_python_function_reports_instead_of_raising(cli):
    write("in/a.pb", pb(1, 2))
    report = importer.import_paths(["in", "missing.pb"])
    assert (report.files, report.spans, list(report.problems)) == (1, 2, [Path("missing.pb")])


def test_nothing_to_import_is_an_error(cli):
    write("in/notes.txt", "hello")
    assert "found no spans or logs" in cli("import", "in", code=2).stderr
    assert "does not exist" in cli("import", "missing.pb", code=2).stderr


def test_an_imported_trace_is_settled_without_its_root(cli):
    write("a.pb", as_protobuf([chat_span(parent=7)]))
    cli("import", "a.pb")
    assert Store().query("SELECT settled FROM traces").to_pylist() == [{"settled": True}]


def test_imports_are_redacted_by_both_configs_and_the_option(cli):
    write("spanscore.toml", "[redact]\nrules = ['card']\n")
    write("data/spanscore.toml", "[redact]\npatterns = ['ACCT-\\d+']\n")
    private = ["4111 1111 1111 1111", "ACCT-77", "jo@example.com", "sk-proj-0123456789abcdefghijklmnopqrstuvwxyz"]
    write(
        "a.pb", as_protobuf([span("work", {"note": f"about {text} here"}, id=n) for n, text in enumerate(private, 1)])
    )
    cli("import", "a.pb", "--redact", "email", "--db", "data/spans.duckdb")
    notes = [found.attributes["note"] for found in Store("data/spans.duckdb").spans(trace_id(1))]
    for note, text in zip(notes, private, strict=True):
        assert note.startswith("about ")
        assert text not in note


@pytest.mark.parametrize("setting", ["rules = ['emails']", "patterns = ['(']", "rule = ['email']"])
def test_a_mistyped_rule_stops_the_import(cli, setting):
    write("spanscore.toml", f"[redact]\n{setting}\n")
    write("a.pb", pb(1))
    assert "[redact]" in cli("import", "a.pb", code=2).stderr
    assert not Path("spanscore.duckdb").exists()


def test_a_big_import_keeps_the_inbox_small_and_reads_a_request_at_a_time(cli, monkeypatch):
    monkeypatch.setattr(files, "MAX_DOCUMENT_BYTES", 1000)
    monkeypatch.setattr(sizing, "PIECE_BYTES", 2000)
    monkeypatch.setattr(importer, "DRAIN_AFTER_BYTES", 10_000)
    backlogs, drain = [], Store.drain
    monkeypatch.setattr(
        Store, "drain", lambda store, **how: backlogs.append(backlog_bytes(store.inbox)) or drain(store, **how)
    )
    write("big.pb", b"".join(map(pb, range(1, 151))))
    write("big.jsonl", "".join(map(line, range(151, 301))))
    cli("import", "big.pb", "big.jsonl")
    assert max(backlogs) < 13_000 < sum(backlogs)
    assert stored_traces() == list(range(1, 301))


def test_recorded_traces_are_all_admitted(cli, shared):
    message = cli("import", shared / "traces").stderr
    assert (
        f"from {len([*(shared / 'traces').rglob('*.traces.*'), *(shared / 'traces').rglob('*.logs.*')])} file"
        in message
    )
