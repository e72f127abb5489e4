"""Finds the peers' benchmark harness, runs its scripts and prints figures beside their targets.

The harness is not part of this repository. $PEER_BENCH is its folder and $PEERS_DIR holds one venv for each peer.
A benchmark with `--no-peers` needs neither.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

HARNESS = Path(os.environ.get("PEER_BENCH", Path(__file__).resolve().parents[2] / "shared" / "peer-bench"))


def add_peers_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="needs nothing but this repository")


def peer_python(peer: str) -> Path:
    python = Path(os.environ.get("PEERS_DIR", HARNESS.parent)) / f"venv-{peer}" / "bin" / "python"
    if not python.exists():
        sys.exit(f"{python} is missing. Pass --no-peers, or set PEERS_DIR and run the harness's `setup.sh {peer}`.")
    return python


def run_harness(python: Path | str, script: Path | str, *args: object) -> dict[str, Any]:
    """Runs one of the harness's scripts, or one at an absolute path, and returns the figures that it prints."""
    done = subprocess.run([python, HARNESS / script, *map(str, args)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{script} failed:\n{done.stderr[-4000:]}")
    figures: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return figures


def report(
    name: str, value: float, unit: str = "", *, at_most: float | None = None, at_least: float | None = None
) -> None:
    line = f"{name:<62}{value:>12,.{0 if value >= 100 else 2}f} {unit:<9}"
    if at_most is not None:
        line += f"target <= {at_most:,g}: {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        line += f"target >= {at_least:,g}: {'met' if value >= at_least else 'MISSED'}"
    print(line.rstrip(), flush=True)
