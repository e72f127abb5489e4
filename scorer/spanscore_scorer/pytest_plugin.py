"""The pytest plugin: one test for each golden, and one stored run for the whole session.

Every pytest session in the environment loads this module, so the rest of spanscore is imported only on use.
"""

import ast
import os
import traceback
from collections.abc import Generator
from typing import Any

import pytest

from spanscore_scorer.testing.gathering import gatherers

_MARKER = "goldens(source=None, *, dataset=None, db=None): run the test once for each golden, given to it as `golden`"
_LOOPS = (ast.For, ast.AsyncFor, ast.While, ast.ListComp, ast.GeneratorExp)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("spanscore")
    group.addoption("--spanscore-name", metavar="NAME", help="A name for the run that assert_test calls make up.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _MARKER)
    config.pluginmanager.register(_Gatherer(config), "spanscore-gatherer")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if (marker := metafunc.definition.get_closest_marker("goldens")) is None:
        return
    from spanscore.errors import SpanscoreError
    from spanscore_scorer.goldens import golden_ids

    try:
        goldens = _goldens(metafunc.definition, *marker.args, **marker.kwargs)
        if not goldens:  # pytest would skip the test, and the session would pass
            raise SpanscoreError("there are no goldens")
    except (SpanscoreError, OSError) as error:
        raise pytest.fail.Exception(f"{metafunc.definition.name}: {error}", pytrace=False) from None
    metafunc.parametrize("golden", goldens, ids=golden_ids(goldens))


def _goldens(test: pytest.Item, source: Any = None, *, dataset: str | None = None, db: Any = None) -> list[Any]:
    from spanscore.errors import SpanscoreError
    from spanscore_scorer.datasets.stored import pull_dataset
    from spanscore_scorer.goldens import as_goldens, read_goldens

    if (source is None) == (dataset is None):
        raise SpanscoreError("the goldens marker takes a file, a list of goldens or dataset=NAME")
    if dataset is not None:
        return list(pull_dataset(dataset, db=db))
    return read_goldens(test.path.parent / source) if isinstance(source, str | os.PathLike) else as_goldens(source)


def _is_ours(item: pytest.Item) -> bool:
    """Known before the test runs, since it may crash before it reaches assert_test, or never start."""
    return bool(item.get_closest_marker("goldens")) or hasattr(getattr(item, "module", None), "assert_test")


def _ended_a_loop(item: pytest.Item, failure: pytest.ExceptionInfo[BaseException]) -> bool:
    """Whether the failure came from inside a loop in the test's file, whose later cases were then never scored."""
    frames = traceback.extract_tb(failure.tb)
    lines = [frame.lineno or 0 for frame in frames if frame.filename == str(item.path)]
    if not lines or frames[0].filename == str(item.path):  # caught in that file, as by subtests, so the loop goes on
        return False
    loops = (node for node in ast.walk(ast.parse(item.path.read_bytes())) if isinstance(node, _LOOPS))
    return any(loop.lineno <= line <= (loop.end_lineno or loop.lineno) for loop in loops for line in lines)


class _Gatherer:
    """What it learns travels on the tests' reports, which xdist carries from its workers to the main process."""

    def __init__(self, config: pytest.Config) -> None:
        self._name = config.getoption("spanscore_name")
        self._is_worker = hasattr(config, "workerinput")
        self._root = config.rootpath
        self._has_our_tests = False
        self._gathered: list[str | None] = []
        self._parts: dict[str, list[str]] = {}
        self._finished: set[str] = set()
        self._broken: set[str] = set()
        self._summary: list[str] = []
        self._owes_a_run = self._name is not None
        gatherers.append(self._gathered)
        config.add_cleanup(gatherers.pop)  # type: ignore[arg-type]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        self._has_our_tests = any(map(_is_ours, session.items))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._broken.add(report.nodeid)
            file = self._root / report.fspath
            self._owes_a_run |= file.is_file() and b"assert_test" in file.read_bytes()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._gathered and report.failed and call.excinfo and _ended_a_loop(item, call.excinfo):
            self._gathered.append(None)
        if self._gathered or self._has_our_tests:
            vars(report)["spanscore"] = {"is_ours": _is_ours(item), "runs": self._gathered.copy()}
            self._gathered.clear()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        test, told = report.nodeid, getattr(report, "spanscore", {})
        self._has_our_tests |= bool(told)
        if runs := told.get("runs", ()):
            self._parts.setdefault(test, []).extend(filter(None, runs))
        worker_died = report.when not in ("setup", "call", "teardown")
        unscored = told.get("is_ours", False) and not report.passed and test not in self._parts
        self._owes_a_run |= unscored
        if None in runs or worker_died or (unscored and report.failed):
            self._broken.add(test)
        if report.when != "setup" or not report.passed:
            self._finished.add(test)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._is_worker or session.config.option.collectonly:
            return
        missing = len(self._broken) + max(0, session.testscollected - len(self._finished | self._broken))
        scored = any(self._parts.values())
        if not (scored or self._owes_a_run or (missing and self._has_our_tests)):
            return
        from spanscore_scorer.testing.merging import store_empty_run, store_parts

        if not scored:
            store_empty_run(name=self._name, missing=missing)
            self._summary.append("no test was scored, so this session will pass no gate")
            return
        for database, run in store_parts(self._parts, name=self._name, missing=missing).items():
            passed = sum(attempt.passed for attempt in run.attempts)
            self._summary.append(f"run {run.id}: {passed} of {len(run.attempts)} attempts passed; stored in {database}")
        if missing:
            self._summary.append(f"the run is incomplete (unfinished tests: {missing}), so it will pass no gate")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for line in self._summary:
            terminalreporter.write_line(f"spanscore: {line}")
