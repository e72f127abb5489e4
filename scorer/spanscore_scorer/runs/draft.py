"""A run that is under way: what is known of it so far, and what stands for it in the store."""

import asyncio
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any

from spanscore_collector.store import Store
from spanscore_scorer.results.stored_runs import UNFINISHED, save_empty_run, save_run
from spanscore_scorer.runs.run import Run
from spanscore_scorer.runs.scoring import new_run_id


class Draft:
    """Unless it is `stored`, only its spans reach the store."""

    def __init__(self, store: Store, *, name: str | None, stored: bool) -> None:
        self.store, self._name, self._stored = store, name, stored
        self.started_at = datetime.now(UTC)
        self.id = new_run_id(self.started_at)
        self.about: dict[str, Any] = {"id": self.id, "name": name}
        """Fields of the `Run` to be."""

    @asynccontextmanager
    async def begun(self, planned: int) -> AsyncIterator[None]:
        """From here on, a run that is interrupted or killed cannot leave an older one to be gated as the latest.

        Storing that and asking git both wait on something else, so they cost nothing while the block works.
        """
        if not self._stored:
            yield
            return
        noted = asyncio.gather(asyncio.to_thread(git_state), asyncio.to_thread(self._save_unfinished, planned))
        try:
            yield
        finally:
            git, _ = await noted
            self.about |= git

    async def finish(self, run: Run) -> None:
        if self._stored:
            await asyncio.to_thread(save_run, self.store, run)

    def _save_unfinished(self, planned: int) -> None:
        run_id = self.id + UNFINISHED
        save_empty_run(self.store, run_id=run_id, name=self._name, started_at=self.started_at, planned=planned)


def git_state() -> dict[str, Any]:
    """The run's git fields for the current folder; none outside a repository."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=64", "--exclude=*"]
    try:
        described = subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return {}
    return {"git_commit": described.removesuffix("-dirty"), "git_dirty": described.endswith("-dirty")}
