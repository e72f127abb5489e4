import pytest

from spanscore_scorer.trends.webhooks import post
from support.service import webhook_server

TEXT = "Version <!channel> @everyone [a_b](https://x.example) fell."


@pytest.fixture
def body():
    def posted(path, text=TEXT):
        with webhook_server() as server:
            post(server.url.replace("/secret-path", path), text, {"metric": "faithfulness"})
        return server.posts[0]

    return posted


@pytest.mark.parametrize("path", ["/services/T01/B02/abc", "/api/webhooks/123/abc/slack", "/hook"])
def test_slack_and_programs_get_text_and_fields(body, path):
    assert body(path) == {"text": TEXT.replace("<", "&lt;").replace(">", "&gt;"), "metric": "faithfulness"}


@pytest.mark.parametrize("path", ["/api/webhooks/123/a-b_c", "/api/v10/webhooks/123/abc?thread_id=4"])
def test_discord_gets_content_that_mentions_nobody_and_fits(body, path):
    sent = body(path)
    assert sent["content"] == r"Version \<!channel\> @everyone \[a\_b\](https://x.example) fell."
    assert sent["allowed_mentions"] == {"parse": []}
    assert len(body(path, "long " * 1000)["content"]) == 2000


@pytest.mark.parametrize("prefix", ["", "/powerautomate/automations/direct"])
def test_a_teams_workflow_gets_an_adaptive_card(body, prefix):
    sent = body(f"{prefix}/workflows/0a1b/triggers/manual/paths/invoke?api-version=1&sig=abc")
    [attachment] = sent["attachments"]
    assert (sent["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    assert attachment["content"]["body"][0]["inlines"] == [{"type": "TextRun", "text": TEXT}]
    assert sent["metric"] == "faithfulness"
