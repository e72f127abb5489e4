import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from spanscore_collector.store import schema
from spanscore_collector.store.access import database
from spanscore_console.cli import main
from spanscore_scorer.grounding.checker.base import FOLDER_VARIABLE

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, without the developer's keys or endpoints."""
    for name in list(os.environ):
        if name.startswith(("SPANSCORE_", "OTEL_", "OPENAI_", "ANTHROPIC_")) and name != FOLDER_VARIABLE:
            monkeypatch.delenv(name)
    # Or a later test whose collector got the same port would be sent this one's spans.
    monkeypatch.setenv("SPANSCORE_BACKLOG_DIR", f"{tmp_path}-backlog")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def schema_written_once():
    """Later new stores of this process copy the first one's empty file, which saves minutes of migrations."""
    write, written = database._write_schema, {}

    def write_or_copy(con, new):
        if (versions := tuple(schema.migrations())) in written:
            new.write_bytes(written[versions])
        else:
            write(con, new)
            written[versions] = new.read_bytes()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "_write_schema", write_or_copy)
        yield


@pytest.fixture(scope="session")
def shared():
    """The recorded traces and labelled data, which are not part of this repository."""
    if not SHARED.is_dir():
        pytest.skip("the outside data in ../shared is absent")
    return SHARED


@pytest.fixture
def cli():
    """Runs `spanscore ARGS...` in this process and checks its exit code."""

    def run(*args, code=0, stdin=None):
        result = CliRunner().invoke(main, [str(arg) for arg in args], input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run
