"""Ordinary applications on each framework, with no spanscore in them, under `spanscore trace`.

They run in the environments that `scripts/frameworks` builds. Each request must be one whole case, whose right answer
passes and whose wrong one fails, also once the application has installed another instrumentor. A request that the
model refuses must be one case too, with the error. Replayed, each must give the model its record and run no tool.
"""

import json
import os
import subprocess
import sys
from itertools import chain
from pathlib import Path

import pytest

from spanscore_collector import Selection, Store
from spanscore_scorer import Faithfulness
from support.shop_model import INPUT_TOKENS, ORDER, OUTPUT_TOKENS, ShopModel, answer_for

ROOT = Path(__file__).resolve().parents[2]
OWN_LOOPS = ("bedrock_app", "litellm_app", "ollama_app", "openai_app")
"""These call their plain functions themselves, which replay refuses."""
APPS = Path(__file__).with_name("apps")


def run_traced(name, model):
    python = ROOT / ".venv/frameworks" / ("crewai" if name == "crewai_app" else "agents") / "bin/python"
    if not python.exists():
        pytest.skip("scripts/frameworks has not been run")
    spanscore = str(Path(sys.executable).with_name("spanscore"))
    command = [spanscore, "trace", "--", python, APPS / "run.py", name]
    environment = os.environ | {
        "SHOP_MODEL": model.url,
        "SHOP_SPANSCORE": spanscore,
        "PYTHONPATH": str(ROOT / "instrument"),
    }
    app = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert app.returncode == 0, app.stderr
    assert "Failed to detach context" not in app.stderr
    return json.loads(Path("asked.json").read_text())


def check(case, asked, served):
    order, expected = asked["order"], asked["expected"]
    is_refused = expected.get("refused", False)
    assert case.input == expected.get("question", "{}").format(asked["question"])
    assert case.output == asked["answer"] == (None if is_refused else answer_for(order))
    assert (case.error, case.finished, case.cut) == (None, True, ())
    assert case.session_id == expected.get("session", case.session_id)

    tools = [call for call in case.tools_called if not call.paused]
    assert [call.name for call in tools] == expected.get("tools", ["lookup_order"])
    for call in tools:
        assert call.arguments == {"order_id": order}
        assert call.agent == expected.get("agent", call.agent)
        assert call.error == ("tool_error" in expected)
        assert expected["tool_error"] in call.error_message if call.error else call.result["carrier"] == "DHL"
    if expected.get("retrieved"):
        assert case.retrieval_context == [f"Order {order} has shipped with DHL. Its total is 42.50 dollars."]
    assert [[handoff.source, handoff.target] for handoff in case.handoffs] == expected.get("handoffs", [])
    assert [[guard.name, guard.triggered] for guard in case.guardrails] == expected.get("guardrails", [])

    assert len(case.model_calls) == served
    assert (case.input_tokens, case.output_tokens) == (served * INPUT_TOKENS, served * OUTPUT_TOKENS)
    assert bool(case.cost) == expected.get("priced", True)
    if not is_refused:
        assert case.model_calls[-1].agent == expected.get("agent", case.model_calls[-1].agent)
    if not is_refused and "tool_error" not in expected:
        score = Faithfulness().measure(case)
        assert score.passed is order.startswith("R"), score.reason


def check_replay(again, sent):
    assert not again["ran"]
    if not again["has_record"]:
        assert "has no record" in again["divergence"]
        return
    assert (again.get("raised"), again["divergence"], list(again["matches"])) == (None, None, ["by arguments"])
    assert any(told in sent[again["order"]] for told in ("DHL Express", "is down", "An error occurred"))


@pytest.mark.parametrize("name", sorted(path.stem for path in APPS.glob("*_app.py")))
def test_each_request_is_one_whole_case_with_the_right_verdict(name, subtests):
    with ShopModel() as model:
        report = run_traced(name, model)
    assert report["failures"] == {}
    cases = [case for case, _ in chain.from_iterable(Store(None).cases(Selection()))]

    for asked in report["asked"]:
        with subtests.test(asked["name"]):
            assert ("raised" in asked) == asked["order"].startswith("X"), asked.get("raised")
            assert not asked["open_streams"]
            [case] = [case for case in cases if asked["order"] in ORDER.findall(repr(case))]
            if "raised" in asked:
                assert asked["question"] in case.input
                assert (case.output, bool(case.error), case.finished) == (None, True, True)
            else:
                check(case, asked, model.calls[asked["order"]])
    assert len(cases) == len(report["asked"])

    replayed = {again["name"] for again in report["replays"]}
    with_calls = (one for one in report["asked"] if one["expected"].get("retrieved") or one["expected"].get("tools", 1))
    wanted = {one["name"] for one in with_calls if "by_hand" not in one["name"] and "instrumentor" not in one["name"]}
    assert replayed == (set() if name in OWN_LOOPS else wanted)
    for again in report["replays"]:
        with subtests.test(f"{again['name']} replayed"):
            check_replay(again, model.sent)
