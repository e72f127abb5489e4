"""The pages to ask for, and the largest trace in a real browser."""

import shutil
from collections.abc import Iterator

from playwright.sync_api import sync_playwright

from spanscore_scorer import pull_dataset
from spanscore_scorer.failures import find_causes
from spanscore_scorer.goldens import golden_ids
from timing.bench import Bench
from timing.jobs import Job
from timing.stores import GOLDENS, LARGE_SPANS, LARGE_TRACE, LONG_CONVERSATION, LONG_PROMPT, REPEATS
from timing.traffic import MODELS, TOOLS

TARGET_MS = 500
# These count, rank or search all that is stored.
WHOLE_STORE = ("overview", "failures", "a cause", "traces", "conversations", "the labelling queue", "a query")
UNREPEATABLE = ("saving a golden",)


def requests(bench: Bench) -> dict[str, tuple[str, dict[str, str] | None]]:
    """By name, a path and the form to post to it, if any."""
    query = "FROM scores WHERE NOT passed AND run_id IS NULL AND trace_id IS NOT NULL LIMIT 1"
    [failed] = bench.store.query(query).to_pylist()
    trace, metric = f"/traces/{failed['trace_id']}", failed["metric"]
    [disliked] = bench.store.query("SELECT trace_id FROM feedback LIMIT 1").to_pylist()
    cause = f"/failures/{find_causes(bench.store)[0].id}"
    golden_id = golden_ids(pull_dataset("orders", 1, db=bench.store))[0]
    prompt = f"/traces/{bench.long_prompt_trace}"
    span = f"{prompt}/spans/{bench.store.spans(bench.long_prompt_trace)[-1].span_id}"
    paths = {
        "overview": "/",
        "overview, last ten minutes": f"/?since={bench.lately}",
        "failures": "/failures",
        "a cause": cause,
        "traces": "/traces",
        "traces with a thumbs-down": "/traces?feedback=down",
        "traces by metadata": "/traces?metadata=plan%3Dplus",
        "traces by tool, agent and model": f"/traces?tool={TOOLS[0]}&agent=clerk&model={MODELS[0]}",
        "traces, last ten minutes": f"/traces?since={bench.lately}",
        "traces, slowest": "/traces?sort=slowest",
        "traces that failed a metric": f"/traces?source=production&metric={metric}&outcome=failed",
        "traces by first faulty stage": f"/traces?source=production&stage={failed['stage']}",
        "traces that passed everything": "/traces?outcome=passed",
        "traces, a search that finds nothing": "/traces?q=zzqqzz",
        "a trace": trace,
        "a trace with feedback": f"/traces/{disliked['trace_id']}",
        "a span": f"{trace}/spans/{failed['span_ids'][0]}",
        f"a trace of {LARGE_SPANS:,} spans": f"/traces/{LARGE_TRACE}",
        "one of its spans": f"/traces/{LARGE_TRACE}/spans/{4000:016x}",
        "finding one of them": f"/traces/{LARGE_TRACE}/spans?q=4000",
        "a trace with a 100 KB prompt": prompt,
        "that prompt's span": span,
        "that span as JSON": f"{span}.json",
        "conversations": "/conversations",
        "conversations that failed": "/conversations?outcome=failed",
        "a conversation": f"/conversation?id={LONG_PROMPT}",
        "a long conversation": f"/conversation?id={LONG_CONVERSATION}",
        "runs": "/runs",
        f"a run of {GOLDENS} goldens x {REPEATS}": "/runs/after",
        "its failed attempts": "/runs/after/attempts",
        "two such runs compared": "/compare?baseline=before&run=after",
        "the labelling queue": f"/labels?metric={metric}",
        "a person's labels": "/labels/given?by=benchmark",
        "agreement with labels": "/labels/agreement",
        "datasets": "/datasets",
        "a dataset": "/datasets/orders",
        "a golden's form": "/datasets/orders/golden",
        "the SQL console": "/sql",
        "a style sheet": "/static/base.css",
    }
    label = {"case_id": failed["trace_id"], "metric": metric, "passed": "false", "back": trace}
    posts = {
        "a query": ("/sql", {"recipe": "tokens-by-model"}),
        "a query, as CSV": ("/sql.csv", {"recipe": "tokens-by-model"}),
        "saving a label": ("/labels", label),
        "removing a label": ("/labels/remove", label),
        "naming oneself": ("/labels/name", {"labeller": "reviewer"}),
        "keeping a check of agreement": ("/labels/agreement", {"keep": "true"}),
        "a cause's cases into a dataset": (cause, {"name": "from-a-cause"}),
        "saving a golden": ("/datasets/orders/golden", {"version": "1", "golden": golden_id, "input": "0"}),
        "restoring a dataset": ("/datasets/orders", {"version": "1"}),
        "adding a golden": ("/datasets", {"name": "picked", "trace_id": bench.long_prompt_trace}),
    }
    return {name: (path, None) for name, path in paths.items()} | posts


def browser_jobs(bench: Bench) -> Iterator[Job]:
    def walk() -> None:
        # Started for each walk: while Playwright runs, no other job could start an event loop.
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(f"{bench.server.url}/traces/{LARGE_TRACE}")
            page.focus("[aria-selected=true]")
            page.keyboard.press("End")
            page.wait_for_selector(f"#span a[href$='{LARGE_SPANS:016x}.json']")

    yield Job(f"Chromium: start, open {LARGE_SPANS:,} spans and show the last", walk, covers=())
