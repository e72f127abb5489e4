"""One browser, and one server over a store that has a little of everything."""

import json
import re
import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from spanscore_collector.records import Resource
from support.otlp import chat_span, span
from support.pages import HOUR_NS, add_run, pages_of, score, shop

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
EXPECTED = re.compile("status of 400|ERR_CONNECTION_REFUSED")
"""A refused form, and a page that is still loading when its test stops the server."""
FAULTS = [None, "claim", None, "loop", None, "claim", None, "crash", None]
"""Of traces 1 to 9, which are the turns of chat/1 to chat/3."""
MARKDOWN = """## Returns

1. **Worn items** can be returned within *90 days*.
2. See [the policy](https://shop.example/returns) ![a label](https://shop.example/label.png)

| Item | Days |
|---|--:|
| Coat | 30 |
"""


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        # As people have it: Playwright turns off the cache from which Back restores a page.
        yield playwright.chromium.launch(executable_path=CHROMIUM, ignore_default_args=["--disable-back-forward-cache"])


@pytest.fixture
def new_page(browser):
    """Each is another person's browser. A test fails if anything is logged, thrown, or asked of another host."""
    pages, trouble = [], []

    def opened(**options):
        page = browser.new_page(**{"viewport": {"width": 1366, "height": 860}, **options})
        page.on("console", lambda message: EXPECTED.search(message.text) or trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda sent: "//127.0.0.1:" in sent.url[:20] or sent.url[:5] == "file:" or trouble.append(sent.url),
        )
        page.set_default_timeout(30_000)
        pages.append(page)
        return page

    yield opened
    for page in pages:
        page.close()
    assert trouble == []


@pytest.fixture
def page(new_page):
    return new_page()


def help_desk():
    """Traces 21 to 23, of another service: words to search for, Markdown, and media with reasoning."""
    common = {
        "start_ns": time.time_ns() - HOUR_NS,
        "resource": Resource({"service.name": "desk", "service.version": "7.3"}),
    }
    result = json.dumps({"rows": ["filler"] * 200, "city": "Zürich"})
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find_shop", "gen_ai.tool.call.result": result}
    asked = [
        {"type": "text", "content": "What is this?"},
        {"type": "blob", "mime_type": "image/png", "content": "iVBO"},
    ]
    answered = [{"type": "reasoning", "content": "It has sleeves."}, {"type": "text", "content": "A coat."}]
    parts = {
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": asked}]),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": answered}]),
    }
    return [
        chat_span("My jacket is torn.\nCan I return it?\n\n" + "It was a gift. " * 20, "Yes.", trace=21, **common),
        span("execute_tool find_shop", tool, trace=21, id=2, parent=1, **common),
        chat_span("What are the rules?", MARKDOWN, model="o3", trace=22, **common),
        chat_span(attributes=parts, trace=23, **common),
    ]


@pytest.fixture(scope="package")
def site(browser, tmp_path_factory):
    """Tests add labels and datasets to it, each under a name of its own."""
    store = shop(tmp_path_factory.mktemp("browser") / "shop.duckdb", FAULTS, others=help_desk())
    score(store, "--conversations")
    add_run(store, "main", repeats=2)
    add_run(store, "candidate", repeats=2, wrong=range(1, 6), crashing={6, 7})
    with pages_of(store) as url:
        yield store, url
