import json
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from spanscore_scorer.scripted import ScriptedModel
from support.replaying import no_replay_left  # noqa: F401

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
RUN = ["run", "help_desk:answer", "--goldens", "goldens.jsonl", "--collection", "help_desk", "--repeats", "3"]


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Copies an example here, with one piece of its source replaced if need be."""
    monkeypatch.delenv("EXAMPLE_MODEL", raising=False)
    monkeypatch.syspath_prepend(tmp_path)

    def copy(name, file=None, old=None, new=None):
        shutil.copytree(
            EXAMPLES / name, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__*", "*.duckdb*")
        )
        if file:
            source = Path(file).read_text()
            assert source.count(old) == 1
            Path(file).write_text(source.replace(old, new))

    yield copy
    for path in tmp_path.glob("*.py"):
        if servers := getattr(sys.modules.pop(path.stem, None), "_servers", None):
            servers.close()


def test_the_workflow_passes_the_unchanged_rag_application(example, cli):
    """After a change to either metric's version or settings, the example's baseline has to be saved again."""
    example("rag_gate")
    workflow = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())
    settings = {f"${name}": value for name, value in {**workflow["env"], "GITHUB_STEP_SUMMARY": "summary.md"}.items()}
    for step in workflow["jobs"]["gate"]["steps"]:
        if step.get("run", "").startswith("spanscore "):
            cli(*(settings.get(word, word) for word in shlex.split(step["run"])[1:]))
    assert "Gate passed" in Path("summary.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("old", "new", "stage"), [("-len(", "len(", "retrieval"), (" Use only the pages below.", "", "generation")]
)
def test_a_regression_in_the_rag_application_fails_at_its_stage(example, cli, old, new, stage):
    example("rag_gate", "help_desk.py", old, new)
    cli(*RUN)
    assert f"Where the failures start: {stage} (30)" in cli("gate", "--baseline", "baseline.json", code=1).stdout


def test_the_rag_application_does_not_pass_with_capture_switched_off(example, cli, monkeypatch):
    example("rag_gate")
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "NO_CONTENT")
    cli(*RUN)
    assert "faithfulness: 30 of 30 attempts unscored" in cli("gate", "--min-pass-rate", "0", code=1).stdout


def test_the_rag_example_passes_under_pytest(example, cli):
    example("rag_gate")
    subprocess.run([sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "spanscore"], check=True)
    assert "(10 of 10;" in cli("gate", "--min-pass-rate", "1").stdout


def test_the_unchanged_refund_agent_passes(example, capsys):
    example("refund_conversation")
    runpy.run_path("check_refunds.py", run_name="__main__")
    assert "100% of 9 conversations passed" in capsys.readouterr().out


def test_a_refund_agent_that_bends_the_policy_fails_at_tool_choice(example):
    example("refund_conversation", "refund_agent.py", "30 days", "90 days")
    with pytest.raises(AssertionError, match=r"too-late.*\n.*stage tool choice, turn 2.*refund_order"):
        runpy.run_path("check_refunds.py", run_name="__main__")


@pytest.mark.parametrize(
    ("name", "script"), [("rag_gate", "scripted_reader"), ("refund_conversation", "scripted_cast")]
)
def test_one_setting_sends_an_example_to_a_real_endpoint(example, cli, monkeypatch, name, script):
    example(name)
    with ScriptedModel(runpy.run_path(f"{script}.py")["reply"]) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "key")
        monkeypatch.setenv("EXAMPLE_MODEL", "real-model")
        if name == "rag_gate":
            cli(*RUN)
        else:
            runpy.run_path("check_refunds.py", run_name="__main__")
    assert {request["model"] for request in endpoint.requests} == {"real-model"}
    cli("gate", "--min-pass-rate", "1")


def test_from_a_fault_in_traffic_to_a_gate_that_proves_its_fix_with_no_real_call(example, cli):
    example("replayed_fix")
    runpy.run_path("traffic.py")
    real_calls = Path("carrier.log").read_text()
    cli("score")
    [cause] = map(json.loads, cli("failures", "--format", "jsonl").stdout.splitlines())
    assert (cause["count"], "track_parcel" in cause["title"]) == (8, True)
    assert "Added 5," in cli("dataset", "add", "timeouts", "--failure", cause["id"]).stdout
    assert "spanscore failures" in cli("dataset", "add", "timeouts", "--failure", "nothing", code=2).stderr

    replay = ["run", "parcels:answer", "--dataset", "timeouts", "--replay"]
    assert "5 calls answered by name and arguments, none run for real" in cli(*replay).stderr
    assert "(0 of 5;" in cli("gate", "--min-pass-rate", "1", code=1).stdout

    sys.modules.pop("parcels")._servers.close()
    example("replayed_fix", "parcels.py", "Always reassure the customer.", "If a tool fails, say so.")
    cli(*replay)
    assert "(5 of 5;" in cli("gate", "--min-pass-rate", "1").stdout
    assert Path("carrier.log").read_text() == real_calls
