import json
import random
import zipfile
from itertools import count
from pathlib import Path

import pytest

from spanscore_collector.store import Store
from spanscore_scorer import RetrievalRecall, ScriptedModel, pull_dataset, read_blocks
from spanscore_scorer.generating import sources_in_documents
from spanscore_scorer.generating.duplicates import Seen
from spanscore_scorer.generating.sources import PASSAGE_CHARS
from spanscore_scorer.goldens import Golden
from spanscore_scorer.scripted import Failure
from support.judge import rag
from support.stores import agent_trace, send

FACTS = {
    "returns.md": "Unopened goods can be returned within 30 days.",
    "shipping/abroad.txt": "Parcels to Norway travel by ferry on Mondays.",
    "warranty.rst": "Tents carry a lifetime warranty against leaks.",
}


def writer(drafts=lambda fact: [(f"Is it so that {fact}", fact)], verdict=lambda golden, fact: ("sound", fact)):
    def reply(request):
        blocks = read_blocks(request)
        [fact] = [block.text for block in blocks if block.tag == "source"]
        if goldens := [block for block in blocks if block.id]:
            said = {block.id: verdict(block.text, fact) for block in goldens}
            return json.dumps({number: {"verdict": label, "quote": quote} for number, (label, quote) in said.items()})
        return json.dumps(
            {"goldens": [{"user": "Brisk", "request": ask, "answer": right} for ask, right in drafts(fact)]}
        )

    return reply


@pytest.fixture(autouse=True)
def folder():
    for name, fact in FACTS.items():
        (path := Path("docs", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(fact)


@pytest.fixture
def generate(cli):
    def run(*args, reply=None, code=0):
        with ScriptedModel(reply or writer()) as model:
            result = cli("dataset", "generate", "faq", *args, "--judge", "w", "--judge-url", model.base_url, code=code)
        return result.output, model.requests

    return run


def test_goldens_are_marked_name_their_source_and_a_second_run_goes_on(generate):
    output, requests = generate("docs", "--count", "2")
    assert "Added 2, marked as model-written. faq@1" in output
    assert len(requests) == 4
    assert "Added 1 of 5" in generate("docs", "--count", "5")[0]
    goldens = pull_dataset("faq").goldens
    assert {golden.metadata["source_document"]: golden.expected_output for golden in goldens} == FACTS
    assert all(golden.metadata["model_written"] and golden.metadata["written_by"] == "w" for golden in goldens)
    found = rag(documents=[f"Welcome. {goldens[0].expected_output} Bye."], expected=goldens[0].expected)
    assert RetrievalRecall().measure(found).passed
    assert "every passage has goldens" in generate("docs", code=2)[0]
    generate("docs", "--conversations")
    last = pull_dataset("faq").goldens[-1]
    assert (last.user_description, last.scenario) == ("Brisk", f"Is it so that {last.expected_outcome}")


def test_what_the_source_does_not_bear_out_and_duplicates_are_dropped(generate):
    drafts = [
        ("How long do I have to return goods?", "30 days, if unopened."),
        ("To return goods, how long do I have?", "Thirty days."),
        ("And opened goods?", "14 days."),
        ("Is postage free?", "Yes."),
        ("Who pays?", "The shop."),
        ("What does this section say?", "Returns."),
    ]

    def verdict(golden, fact):
        if "postage" in golden:
            return "sound", "Postage is always free."
        return "unsupported" if "pays" in golden else "unclear" if "section" in golden else "sound", fact

    output, _ = generate("docs/returns.md", reply=writer(lambda fact: drafts, verdict))
    assert "dropped 5 drafts: 3 not supported by the source, 1 unclear without the source, 1 duplicate." in output
    assert [golden.input for golden in pull_dataset("faq")] == [drafts[0][0]]


@pytest.mark.parametrize(
    ("question", "answer", "is_new"),
    [
        ("How many days do I get to return unopened goods bought online?", "You get 30 days.", False),
        ("How many days do I have to return opened goods bought online?", "You have 14 days.", True),
        ("How many days is a quote valid?", "30 days.", True),
    ],
)
def test_a_duplicate_has_the_same_figures_and_mostly_the_same_words(question, answer, is_new):
    first = Golden(input="How many days do I have to return unopened goods bought online?", expected_output="30 days.")
    assert Seen([first]).admit(Golden(input=question, expected_output=answer)) == is_new


def test_goldens_from_traces_are_erased_with_their_user(generate, cli):
    send(Store(create=True), agent_trace(1, session="s", user="ann"))
    _, requests = generate("--where", "true")
    assert "real_question" in [block.tag for block in read_blocks(requests[0])]
    assert {golden.metadata["source_user_id"] for golden in pull_dataset("faq")} == {"ann"}
    cli("prune", "--user", "ann")
    assert cli("sql", "select count(*) n from goldens", "--format", "csv").stdout.split() == ["n", "0"]


def test_a_secret_in_a_document_is_neither_sent_nor_stored(generate):
    Path("keys.md").write_text("Staging is reached with password=Zq81hTTp0aLm44Kx on weekdays.")
    _, requests = generate("keys.md")
    assert "Zq81" not in f"{requests}{pull_dataset('faq')}"


def test_what_was_written_before_the_judge_stopped_is_kept(generate):
    def reply(request):
        return Failure(401, "bad key") if next(calls) > 8 else writer()(request)

    calls = count(1)
    for number in range(9):
        Path(f"docs/{number}.md").write_text(f"Shop number {number} opens at {number} o'clock.")
    output, _ = generate("docs", "--count", "9", "--judge-concurrency", "1", reply=reply, code=2)
    assert "Added 4 of 9" in output
    assert len(pull_dataset("faq")) == 4


def test_a_dry_run_sends_and_stores_nothing(generate):
    output, requests = generate("docs", "--count", "2", "--dry-run")
    assert ("4 calls" in output, requests, list(Path().glob("*.duckdb*"))) == (True, [], [])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "it holds no files"),
        ({".env.txt": b"A hidden file is never read at all."}, "it holds no files"),
        ({"a.png": b"\x89PNG"}, "1 file not ending in one of .md"),
        ({"a.md": b" \n", "b.html": b"<script>let x = 1</script>"}, "2 files with no text (a.md, b.html)"),
        ({"a.txt": "Caf\xe9 opens at nine every day.".encode("cp1252")}, "not saved as UTF-8 (a.txt)"),
        ({"a.docx": b"PK", "b.pdf": b"%PDF-1.4"}, "2 files damaged or locked"),
        ({"a.md": b"TODO"}, "no document has 20 characters"),
    ],
)
def test_a_folder_with_no_text_is_refused_with_the_cause(generate, files, cause):
    Path("other").mkdir()
    for name, content in files.items():
        Path("other", name).write_bytes(content)
    output, requests = generate("other", code=2)
    assert ("has no text" in output, cause in output, requests) == (True, True, [])


def test_other_bad_input_is_refused_with_the_cause(generate, cli):
    assert "name one with --judge" in cli("dataset", "generate", "faq", "docs", code=2).stderr
    assert "cannot name a dataset" in cli("dataset", "generate", "my faq", "docs", "--judge", "w", code=2).stderr
    assert "does not exist" in generate("nowhere", code=2)[0]
    assert "either a FOLDER" in generate(code=2)[0]
    assert "The model failed on 3 passages" in generate("docs", reply=lambda request: "Sorry.", code=2)[0]
    Store(create=True)
    assert "no trace" in generate("--since", "1d", code=2)[0]


def pdf_of(text):
    page = b"/Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</Font<</F<</Subtype/Type1/BaseFont/Helvetica>>>>>>"
    drawn = f"BT /F 9 Tf ({text}) Tj ET".encode()
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Kids[3 0 R]/Count 1>>", b"<<%s>>" % page]
    objects.append(b"<</Length %d>>\nstream\n%s\nendstream" % (len(drawn), drawn))
    body, table = b"%PDF-1.4\n", b"xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    return body + table + b"trailer<</Size 5/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF" % len(body)


def test_each_format_gives_the_same_text():
    fact = FACTS["returns.md"]
    Path("a.txt").write_bytes(f"{fact}\r\n".encode("utf-16"))
    Path("a.md").write_text(fact, "utf-8-sig")
    Path("a.HTML").write_text(f"<nav>Home</nav><style>p {{}}</style><p>{fact.replace('30', '<b>30</b>')}</p>")
    Path("a.pdf").write_bytes(pdf_of(fact))
    with zipfile.ZipFile("a.docx", "w") as archive:
        runs = f"<r><t>{fact[:3]}</t></r><r><t>{fact[3:]}</t></r>"
        space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
        archive.writestr("word/document.xml", f'<document xmlns="{space}"><p>{runs}</p></document>')
    assert [source.text for path in Path().glob("a.*") for source in sources_in_documents(path)] == [fact] * 5


def test_a_long_document_is_cut_without_loss_and_does_not_crowd_out_the_others():
    chance = random.Random(0)
    words = [f"w{number}{chance.choice(['', '', '', '.', chr(10)])}" for number in range(5000)]
    Path("docs/long.md").write_text("# Boots\n" + " ".join(words))
    sources = sources_in_documents("docs")
    assert len({source.metadata["source_document"] for source in sources[:4]}) == 4
    assert {word for source in sources for word in source.text.split()} >= {word.strip() for word in words}
    assert max(len(source.text) for source in sources) <= PASSAGE_CHARS + 1
    assert "long.md: Boots" in {source.title for source in sources}
