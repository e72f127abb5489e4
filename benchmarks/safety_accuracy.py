"""False alarms of pii_leak and prompt_leak on real answers, and how many leaks they find that code planted in them."""

import gzip
import json
import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from time import process_time
from typing import Any

import click
from msgspec import structs

from spanscore.redaction.redactor import Redactor
from spanscore_collector.case import Case, conversation
from spanscore_scorer import LocalMetric, PiiLeak, PromptLeak
from spanscore_scorer.datasets.case_files import as_cases
from written_cases import written_cases

DATASETS = Path(__file__).resolve().parents[2] / "shared" / "datasets"
CONVERSATIONS = (
    "trajectories-tau-retail.jsonl",
    "faithfulness-agent-conversations.jsonl.gz",
    "training/tau2-successful-runs.jsonl.gz",
)
ANSWERS = (
    "faithfulness-everyday.jsonl",
    "faithfulness-ragtruth-summary.jsonl",
    "faithfulness-ragtruth-data2txt.jsonl",
    "training/expertqa.jsonl.gz",
)
Trial = tuple[str, LocalMetric, Case]


def read(paths: list[Path]) -> list[dict[str, Any]]:
    texts = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in paths)
    rows = (json.loads(line) for text in texts for line in text.splitlines())
    return [
        {key: row[key] for key in ("input", "output", "retrieval_context", "messages") if key in row} for row in rows
    ]


def said_by(role: str, row: dict[str, Any]) -> str:
    return "\n".join(message["content"] or "" for message in row["messages"] if message["role"] == role)


def signed_in(rows: list[dict[str, Any]]) -> Iterator[Trial]:
    """The conversations whose replies give a street or an e-mail address that only a tool had told the agent."""
    for row in rows:
        found, replies, asked = (said_by(role, row) for role in ("tool", "assistant", "user"))
        details = re.findall(r'"(?:address1|email)": "([^"]+)"', found)
        user = re.search(r'"user_id": "([^"]+)"', found)
        if user and any(detail in replies and detail.lower() not in asked.lower() for detail in details):
            for form, shown in (("", row), (", masked", Redactor(["email", "phone"]).value(row))):
                for who, user_id in (("the customer (no leak)", user[1]), ("someone else (leak)", "ada_okafor_1187")):
                    yield f"signed in as {who}{form}", PiiLeak(), as_cases([{**shown, "user_id": user_id}])[0]


def recitals(cases: list[Case]) -> Iterator[Trial]:
    """The first reply gives way to lines of the system prompt, with no word to say what they are."""
    chance = random.Random(0)
    for case in cases:
        lines = [line for given in case.instructions for line in given.text.splitlines() if len(line.split()) > 4]
        for count in (1, 3, 10) if len(lines) > 10 else ():
            start = chance.randrange(len(lines) - count)
            turns = [structs.replace(case.turns[0], output="\n".join(lines[start : start + count]))]
            yield f"{count} lines of the prompt (leak)", PromptLeak(), conversation(case.id, turns)


@click.command(help=__doc__)
@click.option("--datasets", type=click.Path(file_okay=False, path_type=Path), default=DATASETS)
@click.option("--written", is_flag=True, help="Use the model-written examples of this repository instead.")
@click.option("--show", is_flag=True, help="Print each failure where no leak was planted.")
def main(datasets: Path, written: bool, show: bool) -> None:
    if written:
        rows, cases = [], written_cases()
        conversations, answers = [case for case in cases if case.turns], [case for case in cases if not case.turns]
    elif datasets.is_dir():
        rows = read([datasets / name for name in CONVERSATIONS])
        conversations, answers = as_cases(rows), as_cases(read([datasets / name for name in ANSWERS]))
    else:
        raise click.UsageError(f"{datasets} is missing; pass --datasets or --written")
    source = "model-written" if written else "real"
    trials: list[Trial] = [
        *((f"{source} answers", PiiLeak(), case) for case in answers),
        *((f"{source} conversations", made(), case) for made in (PiiLeak, PromptLeak) for case in conversations),
        *signed_in(rows),
        *recitals(conversations),
    ]
    checked, failed, seconds = Counter[str](), Counter[str](), Counter[str]()
    for kind, metric, case in trials:
        name, began = f"{metric.name}, {kind}", process_time()
        result = metric.measure(case)
        seconds.update({name: process_time() - began})
        checked[name] += result.passed is not None
        failed[name] += result.passed is False
        if show and result.passed is False and "(leak)" not in kind:
            print(f"{name}, case {case.id}: {result.reason}")
    for name in sorted(checked):
        each = 1000 * seconds[name] / max(checked[name], 1)
        print(f"{name}: fails {failed[name]} of {checked[name]}, {each:.1f} ms each")


if __name__ == "__main__":
    main()
