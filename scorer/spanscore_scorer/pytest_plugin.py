"""The pytest plugin: one test for each golden, and one stored run for the whole session.

Every pytest session in the environment loads this module, so the rest of spanscore is imported only on use.
"""

import os
from collections.abc import Generator
from typing import Any

import pytest

from spanscore_scorer.gating.gathering import gatherers

_MARKER = "goldens(source=None, *, dataset=None, db=None): run the test once for each golden, given to it as `golden`"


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
    from spanscore_scorer.datasets import pull_dataset
    from spanscore_scorer.goldens import as_goldens, read_goldens

    if (source is None) == (dataset is None):
        raise SpanscoreError("the goldens marker takes a file, a list of goldens or dataset=NAME")
    if dataset is not None:
        return list(pull_dataset(dataset, db=db))
    return read_goldens(test.path.parent / source) if isinstance(source, str | os.PathLike) else as_goldens(source)


class _Gatherer:
    """Runs travel on the tests' reports, which xdist carries from its workers to the process that stores them."""

    def __init__(self, config: pytest.Config) -> None:
        self._name = config.getoption("spanscore_name")
        self._is_worker = hasattr(config, "workerinput")
        self._gathered: list[str | None] = []
        self._parts: dict[str, list[str]] = {}
        self._finished: set[str] = set()
        self._broken: set[str] = set()
        self._owes_a_run = self._name is not None
        self._root = config.rootpath
        self._summary: list[str] = []
        gatherers.append(self._gathered)
        config.add_cleanup(gatherers.pop)  # type: ignore[arg-type]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        # A test that calls the application itself may crash before it reaches assert_test.
        if item.get_closest_marker("goldens") or hasattr(getattr(item, "module", None), "assert_test"):
            vars(report)["spanscore_test"] = True
        if self._gathered:
            vars(report)["spanscore_runs"] = self._gathered.copy()
            self._gathered.clear()
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._broken.add(report.nodeid)
            file = self._root / report.fspath
            self._owes_a_run |= file.is_file() and b"assert_test" in file.read_bytes()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        test, runs = report.nodeid, getattr(report, "spanscore_runs", ())
        if runs:
            self._parts.setdefault(test, []).extend(filter(None, runs))
        worker_died = report.when not in ("setup", "call", "teardown")
        unscored = getattr(report, "spanscore_test", False) and not report.passed and test not in self._parts
        self._owes_a_run |= unscored or None in runs
        if None in runs or worker_died or (unscored and report.failed):
            self._broken.add(test)
        if report.when != "setup" or not report.passed:
            self._finished.add(test)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        scored = any(self._parts.values())
        if self._is_worker or session.config.option.collectonly or not (scored or self._owes_a_run):
            return
        from spanscore_scorer.gating.merging import store_empty_run, store_parts

        missing = len(self._broken) + max(0, session.testscollected - len(self._finished | self._broken))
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
