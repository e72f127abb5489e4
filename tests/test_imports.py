"""Two imports are enough, and those that the first release's manual shows still work."""

import subprocess
import sys
from importlib import import_module

import pytest

import spanscore
import spanscore_scorer

FIRST_RELEASE = {
    "spanscore.recording": "record",
    "spanscore_collector": "Selection Store StoreBusy StoreError StoredCase",
    "spanscore_collector.case": "Case Expected ExpectedTool ToolCall",
    "spanscore_collector.importing.importer": "import_paths",
    "spanscore_scorer.goldens": "ConversationalGolden",
    "spanscore_scorer.judging.prompts": "Block",
    "spanscore_scorer.judging.scripted": "read_blocks user_says verdicts_by",
    "spanscore_scorer.scripted": "Reply Request ScriptedModel tool_call",
    "spanscore_scorer.simulation.callback": "adapt_callback",
    "spanscore_scorer.simulation.conversation": "converse",
    "spanscore_scorer.simulation.simulated_user": "next_user_turn",
    "spanscore_scorer.statistics.comparison": "compare",
    "spanscore_scorer.trends.rates": "read_trends",
}


@pytest.mark.parametrize(("module", "names"), FIRST_RELEASE.items())
def test_a_deep_path_gives_what_the_short_one_does(module, names):
    package = spanscore if module.startswith("spanscore.") else spanscore_scorer
    for name in names.split():
        assert getattr(import_module(module), name) is getattr(package, name)


def test_every_listed_name_loads():
    rooms = [name for name in list(sys.modules) if name.startswith("spanscore") and name.count(".") <= 1]
    listed = [(room, name) for room in rooms for name in getattr(sys.modules[room], "__all__", ())]
    assert ("spanscore_scorer", "Store") in listed
    assert [pair for pair in listed if not hasattr(sys.modules[pair[0]], pair[1])] == []


def test_a_case_can_be_imported_without_the_database():
    script = "import sys; from spanscore_scorer import Case, SpanscoreError; print('duckdb' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
