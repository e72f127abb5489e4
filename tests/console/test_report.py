import stat
import webbrowser
from pathlib import Path

import pytest

from support.pages import INVENTED, Html, add_run, shop


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = shop(tmp_path_factory.mktemp("report") / "shop.duckdb", [None, "claim", "loop", None, None, None])
    add_run(store, "main", repeats=2).save_baseline(store.path.with_name("baseline.json"))
    add_run(store, "main", repeats=2, wrong=range(1, 8))
    return store


@pytest.fixture
def report(cli, store):
    def write(*arguments):
        cli("report", "--db", store.path, *arguments)
        page = Html(Path("spanscore-report.html").read_text("utf-8"))
        assert not {"a", "script", "form", "button", "img", "iframe"} & {tag for tag, _ in page.elements}
        assert [found["href"] for _, found in page.elements if "href" in found] == ["data:,"]
        return page.text

    return write


def test_by_default_the_report_is_about_the_latest_run_and_is_private(report):
    text = report()
    assert "All metrics 12.5%" in text and f"unsupported {INVENTED}" in text
    assert stat.S_IMODE(Path("spanscore-report.html").stat().st_mode) == 0o600


def test_a_shared_name_is_compared_with_the_run_before(report):
    text = report("main", "--baseline", "main")
    assert "Gate failed" in text and "7 worse, 0 better" in text


def test_a_baseline_file_is_enough_for_a_comparison(report, store):
    text = report("--baseline", store.path.with_name("baseline.json"))
    assert "against baseline.json" in text and "Gate failed" in text and "2 of 2 →" in text


def test_a_window_holds_its_own_failures_in_full(report):
    text = report("--since", "3d")
    assert "Traces 6 " in text and "The latest 2 failures" in text and f"unsupported {INVENTED}" in text
    text = report("--since", "36h", "--until", "12h")
    assert "Traces 3 " in text and "The latest 1 failure" in text and INVENTED not in text


def test_open_shows_the_file(cli, store, monkeypatch, tmp_path):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    cli("report", "--db", store.path, "-o", "out/a b.html", "--open")
    assert opened == [(tmp_path / "out" / "a b.html").as_uri()]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["main", "--since", "1d"], "either a run"), (["gone"], "no run 'gone'"), (["--since", "x"], "not a time")],
)
def test_bad_arguments_write_nothing(cli, store, tmp_path, arguments, cause):
    assert cause in cli("report", "--db", store.path, *arguments, code=2).output
    assert not list(tmp_path.iterdir())


def test_the_database_is_never_overwritten(cli, store):
    assert "the database itself" in cli("report", "--db", store.path, "-o", store.path, code=2).output
