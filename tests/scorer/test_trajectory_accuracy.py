import json
import runpy
from collections import defaultdict
from pathlib import Path

import pytest

from spanscore_collector.otlp.decode import decode_logs, decode_spans
from spanscore_collector.rebuild import Rebuilder
from spanscore_scorer.metrics.agents.error_recovery import ErrorRecovery
from spanscore_scorer.metrics.agents.loop_detection import LoopDetection
from spanscore_scorer.metrics.tools.tool_correctness import ToolCorrectness
from spanscore_scorer.statistics.agreement import agreement


@pytest.mark.parametrize("domain", ["airline", "retail"])
def test_tool_metrics_agree_with_tau_bench_success(shared, domain):
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/trajectory_accuracy.py"))
    runs = benchmark["read_runs"](shared / f"datasets/trajectories-tau-{domain}.jsonl")
    tools = ToolCorrectness(ignore=benchmark["LOOK_UPS"])
    found = agreement([bool(tools.measure(case).passed) for case, _ in runs], [success for _, success in runs])
    assert found.balanced_accuracy.value >= 0.92
    for metric in (LoopDetection(), ErrorRecovery()):
        assert [case.id for case, success in runs if success and metric.measure(case).passed is False] == []


def test_loop_detection_fails_exactly_the_recordings_that_loop(shared):
    expected, found = {}, {}
    for path in shared.glob("traces/*/*/expected.json"):
        spans, logs = defaultdict(list), defaultdict(list)
        for records, decode, pattern in ((spans, decode_spans, "*.traces.pb"), (logs, decode_logs, "*.logs.pb")):
            for record in (record for file in path.parent.glob(pattern) for record in decode(file.read_bytes())):
                records[record.trace_id].append(record)
        for row in json.loads(path.read_text("utf-8"))["cases"]:
            if trace := spans[row["trace_id"]]:
                case = Rebuilder(None).trace(trace, logs[row["trace_id"]]).case
                expected[path, case.id] = row["loop"]
                found[path, case.id] = LoopDetection().measure(case).passed is False
    assert any(expected.values()) and found == expected
