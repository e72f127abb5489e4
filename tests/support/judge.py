"""Cases and scripted judges that the tests of judged metrics share."""

from spanscore_collector.case import Case, Chunk, Retrieval, conversation
from spanscore_scorer.engine import score_cases
from spanscore_scorer.judging.client import Judge
from spanscore_scorer.judging.scripted import verdicts_by
from spanscore_scorer.scripted import ScriptedModel


def rag(output="Refunds take five days.", documents=("Refunds take five days.",), *, id="case", **fields):
    found = Retrieval(tuple(map(Chunk, documents)), span_id="search")
    fields = {"input": "How long do refunds take?", "retrievals": (found,), "output_span_id": "answer", **fields}
    return Case(id=id, output=output, **fields)


def chat(*turns, **every_turn):
    """Each turn is (input, output) or (input, output, fields)."""
    cases = [
        Case(id=f"t{n}", input=said, output=reply, output_span_id=f"reply{n}", **{**every_turn, **dict(*fields)})
        for n, (said, reply, *fields) in enumerate(turns, 1)
    ]
    return conversation("session", cases)


def word_for_word(block, blocks):
    """Supports a claim only if some evidence holds it as it stands."""
    if any(block.text in other.text for other in blocks if other.tag == "evidence"):
        return {"verdict": "supported", "quote": block.text}
    return {"verdict": "unsupported", "why": "not in the evidence"}


def judge_of(model, name="test-judge", **settings):
    return Judge(name, base_url=model.base_url, **settings)


def judged(metric, case, rule, **settings):
    """The score, and the requests that it took."""
    with ScriptedModel(verdicts_by(rule)) as model:
        [score] = score_cases([case], [metric], judge=judge_of(model, **settings))
    return score, model.requests


def prompt_chars(request):
    return sum(len(message["content"]) for message in request["messages"])
