"""Comparisons, judged scores and versions."""

import re
import time

from playwright.sync_api import expect

from spanscore_collector.store import Store
from spanscore_scorer.judging.scripted import verdicts_by
from spanscore_scorer.scripted import ScriptedModel
from support.otlp import trace_id
from support.pages import HOUR_NS, INVENTED, POLICY, add_run, exchange, pages_of, score
from support.stores import send


def test_a_comparison_of_three_goldens_explains_its_verdicts_and_tells_runs_of_one_name_apart(page, site):
    store, url = site
    before, after = (add_run(store, "nightly", goldens=3, wrong=wrong) for wrong in ((), (1, 2)))
    page.goto(f"{url}/compare?baseline={before.id}&run={after.id}")
    expect(page.locator("h1")).to_have_text(f"nightly {after.id} against nightly {before.id}")
    changes = page.get_by_label("Changes")
    failed, passed = (changes.locator("tr", has_text=metric) for metric in ("faithfulness", "tool_correctness"))
    expect(failed).to_contain_text(re.compile("fail.*−66.7.*2 of 3 goldens fell, too consistently to be chance", re.S))
    expect(passed).to_contain_text(re.compile("pass.*No golden fell", re.S))
    expect(changes).not_to_contain_text("interval")
    expect(page.locator("#usage")).to_contain_text("Latency")

    page.goto(f"{url}/compare?baseline=main&run=candidate")
    expect(failed).to_contain_text(
        re.compile(r"fail.*The 95% interval, −100.0 to −\d+\.\d, lies wholly below zero", re.S)
    )
    page.goto(f"{url}/runs")
    expect(page.locator("tr", has_text="nightly")).to_contain_text([after.id, before.id])


def test_two_services_have_their_own_versions_and_a_judge_s_scores_stand_beside_the_local_ones(page, tmp_path):
    store, start = Store(tmp_path / "two.duckdb", create=True), time.time_ns() - 9 * HOUR_NS
    releases = [
        ("shop", "1.0", None),
        ("billing", "7.2", "claim"),
        ("shop", "1.1", "claim"),
        ("billing", "7.3", "claim"),
    ]
    spans = []
    for index in range(80):
        service, version, fault = releases[index // 20]
        spans += exchange(index + 1, fault=fault, service=service, version=version, start_ns=start + index * 10**9)
    send(store, spans)
    score(store)

    def by_the_days(block, blocks):
        return (
            {"verdict": "unsupported", "why": "the policy says 30"}
            if "90" in block.text
            else {"verdict": "supported", "quote": POLICY}
        )

    with ScriptedModel(verdicts_by(by_the_days)) as model:
        judged = ["--where", f"trace_id = '{trace_id(41)}'", "--judge", "test-judge", "--judge-url", model.base_url]
        score(store, *judged, metrics=["faithfulness"])
    with pages_of(store) as url:
        page.goto(url)
        shop, billing = (page.locator(".versions", has_text=f"By version of {name}") for name in ("shop", "billing"))
        expect(shop.locator("th")).to_have_text(["Metric", "1.1", "1.0"])
        expect(billing.locator("th")).to_have_text(["Metric", "7.3", "7.2"])
        expect(billing).not_to_contain_text("dropped")
        shop.locator("td", has_text="dropped").get_by_role("link").click()
        expect(page.locator("#matches")).to_have_text("20 traces match")

        page.goto(f"{url}/traces?metric=faithfulness&method=judge")
        page.locator("a.whole-row").click()
        expect(page.locator(".score", has_text="test-judge")).to_contain_text("the policy says 30")
        expect(page.locator("[data-metric=faithfulness]")).to_have_count(2)
        expect(page.locator("mark")).to_have_text(INVENTED)
