from xml.etree import ElementTree

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from spanscore_scorer.gating.decision import gate
from support.runs import AsTold, run_of

HOSTILE = "@team #12 ![x](http://x.test/a.png) <img src=x> ``|\\| **b**\n# h\n]]> \x00\x1b[2J\ufffe\u202e&amp;`"
TEXTS = st.text(st.sampled_from(HOSTILE) | st.characters(codec="utf-8"), max_size=30)


def result_with(text):
    """The text is an input, a reason, two goldens' ids and the names of the run and the metric."""
    marked = f"{text}canary{text}"
    about = {"metrics": [AsTold(name=marked)], "inputs": {marked: marked}, "reason": marked, "name": marked}
    before = run_of({marked: "PPP", marked + "gone": "PPP"}, **about)
    return gate(run_of({marked: "FFF"}, **about), baseline=before, metric_minimums={marked: 0.5})


@given(TEXTS)
@example(HOSTILE)
def test_any_text_stays_text(text):
    result = result_with(text)
    assert ElementTree.fromstring(result.to_junit().encode()).get("tests") == str(len(result.checks) + 1)
    assert all(line.replace("\u200c", "").replace("\u200d", "").isprintable() for line in str(result).split("\n"))

    def shape(markdown):
        blocks = MarkdownIt("commonmark").enable("table").parse(markdown)
        parts = [part for block in blocks for part in block.children or [block]]
        return [(part.type, part.content if part.type == "text" else "") for part in parts]

    assert shape(result.to_markdown()) == shape(result_with("").to_markdown())
    assert not any("canary" in content for _, content in shape(result.to_markdown()))


def test_junit_tells_failures_from_errors_and_counts_them():
    root = ElementTree.fromstring(gate(run_of("PFEX"), min_pass_rate=0.2).to_junit())
    assert [(suite.get("tests"), suite.get("failures"), suite.get("errors")) for suite in root] == [
        ("2", "1", "0"),
        ("4", "2", "1"),
    ]
    failure = root.find(".//testcase[@name='g1']/failure")
    assert (failure.get("type"), failure.get("message")) == ("retrieval", "[stage retrieval] search: search says no")


def test_an_inconclusive_gate_is_not_green_in_junit():
    root = ElementTree.fromstring(gate(run_of("PF"), baseline=run_of("PP")).to_junit())
    assert root.find("testsuite[@name='gate']/testcase/failure").get("type") == "inconclusive"


def test_the_summary_of_a_large_run_fits_a_comment():
    long = "`" * 5000
    about = {"reason": long, "inputs": {f"g{n}": long for n in range(300)}}
    result = gate(run_of("F" * 300, **about), baseline=run_of("P" * 200 + "F" * 100, **about))
    assert len(result.to_markdown()) < 65_536
    assert "and 180 more" in result.to_markdown()
