"""Makes traces from a domain's file, and scores them.

In a text, [a|b] is one of the choices, and {name} one of the domain's `values`, the same throughout a trace. {id} and
{n} are an id and a small number. A cause has `questions` and `documents`, or borrows those of ordinary traffic, and:

    claims                    one is added to the answer, and nothing supports it
    tool, errors, replies     the tool fails, and the reply hides that
    crashes                   the application raises
    nothing_found, claims     the retriever comes back empty
    loop                      this tool is called again and again
    answers, comments         the user gives a thumbs-down
"""

import json
import random
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from spanscore.inbox import write_request
from spanscore_collector.otlp.encode import encode_spans
from spanscore_collector.records import Resource, Scope, Span
from spanscore_collector.store import Selection, timestamp
from spanscore_scorer import ErrorRecovery, LocalMetric, LoopDetection, score_cases
from spanscore_scorer.grounding.verdicts import ClaimVerdict, summarise
from spanscore_scorer.results.score_table import save_scores

START_NS = 1_780_000_000 * 10**9
_CHOICE = re.compile(r"\[([^\[\]]*\|[^\[\]]*)\]")
_SLOT = re.compile(r"\{(\w+)\}")
_SENTENCE_END = re.compile(r"(?<=[.!?]) ")


def domains(folder):
    """ "developed" has those on which the grouping was tuned, and "held_out" those written once it was fixed."""
    return {
        path.stem: tomllib.loads(path.read_text("utf-8")) for path in sorted(Path(__file__).parent.glob(f"{folder}/*"))
    }


class Planted(LocalMetric):
    """Gives the result that a faithfulness check without a fault would, at no cost."""

    name: str = "faithfulness"
    claims: ClassVar[dict[str, str]] = {}

    def measure(self, case):
        sentences = [part for text in case.retrieval_context or () for part in _SENTENCE_END.split(text)]
        claim = self.claims.get(case.id)
        words = set((claim or "").lower().split())
        nearest = max(sentences, key=lambda sentence: len(words & set(sentence.lower().split())), default=None)
        verdict = "unsupported" if claim else "supported"
        found = ClaimVerdict(text=claim or case.output or "", start=0, end=0, verdict=verdict, evidence=nearest)
        return summarise([found], case, threshold=1)


@dataclass
class Traffic:
    domain: dict
    seed: int = 0
    truth: dict[str, str] = field(default_factory=dict)
    """The name of the cause, by trace id."""
    made: int = 0

    def __post_init__(self):
        self.random = random.Random(f"{self.domain['agent']} {self.seed}")

    def add(self, store, traces, *, failing=0.4, causes=None, version="1", metadata=None, metrics=None):
        """A trace a minute, from where the last call ended. Common causes are up to eight times the rare ones."""
        names = causes or list(self.domain["causes"])
        weights = [0.125 ** (at / len(names)) for at in range(len(names))]
        self.random.shuffle(weights)
        for start in range(0, traces, 2000):
            spans, since = [], self._start_ns()
            for _ in range(min(2000, traces - start)):
                name = self.random.choices(names, weights)[0] if self.random.random() < failing else None
                spans += self._trace(name, version, metadata or {})
            write_request(store.inbox, encode_spans(spans))
            _score(store, since, [Planted(), ErrorRecovery(), LoopDetection()] if metrics is None else metrics)

    def _start_ns(self):
        return START_NS + self.made * 60 * 10**9

    def _trace(self, name, version, metadata):
        pick, domain = self.random.choice, self.domain
        cause = domain["causes"].get(name, {})
        topics = [one for one in (*domain["causes"].values(), *domain["topics"]) if "documents" in one]
        topic = cause if "documents" in cause else pick(topics)
        values = {key: pick(choices) for key, choices in domain["values"].items()}
        values |= {"id": f"{pick('ABKX')}{pick(['-', ''])}{self.random.randrange(100, 99_999)}"}
        values |= {"n": str(self.random.randrange(2, 60))}

        def say(choices):
            text = _CHOICE.sub(lambda found: pick(found[1].split("|")), pick(choices))
            return " ".join(_SLOT.sub(lambda found: values.get(found[1], found[0]), text).split())

        trace_id, start, spans = f"{self.random.getrandbits(128):032x}", self._start_ns(), []
        resource = Resource({"service.name": domain["agent"], "service.version": version})

        def span(operation, attributes, error=None):
            number = 1 if operation == "invoke_agent" else len(spans) + 2
            times = (start, start + 10**9) if number == 1 else (start + number * 10**7, start + number * 10**7 + 10**6)
            ids = trace_id, f"{number:016x}", None if number == 1 else f"{1:016x}"
            status = {"status_code": 2, "status_message": error} if error else {}
            attributes = {"gen_ai.operation.name": operation, **attributes}
            spans.append(Span(*ids, operation, *times, attributes, resource, Scope("planted"), **status))

        def call(tool, result=None, error=None):
            given = {"gen_ai.tool.name": tool, "gen_ai.tool.call.arguments": json.dumps({"id": values["id"]})}
            span("execute_tool", given | ({"gen_ai.tool.call.result": result} if result else {}), error)

        question = say(cause.get("questions") or topic["questions"])
        documents = [say([text]) for text in [*topic["documents"], pick(pick(topics)["documents"])]]
        answer = say(cause.get("replies") or cause.get("answers") or _SENTENCE_END.split(documents[0]))
        if "claims" in cause:
            Planted.claims[trace_id] = claim = say(cause["claims"])
            answer = claim if "nothing_found" in cause else pick([claim, f"{answer} {claim}", f"{claim} {answer}"])
        if "tool" in cause:
            call(cause["tool"], error=say(cause["errors"]))
            Planted.claims[trace_id] = answer
        else:
            found = [] if "nothing_found" in cause else [{"content": text} for text in documents]
            span(
                "retrieval", {"gen_ai.retrieval.query.text": question, "gen_ai.retrieval.documents": json.dumps(found)}
            )
        for _ in range(4 if "loop" in cause else 0):
            call(cause["loop"], '{"state": "unknown"}')
        crash = say(cause["crashes"]) if "crashes" in cause else None
        said = {"gen_ai.input.messages": _message("user", question), "gen_ai.request.model": "gpt-4o-mini"}
        span("chat", said | ({} if crash else {"gen_ai.output.messages": _message("assistant", answer)}))
        root = {"gen_ai.agent.name": domain["agent"]}
        root |= {f"spanscore.metadata.{key}": value for key, value in metadata.items()}
        if "comments" in cause:
            root["spanscore.feedback.user"] = False
            root |= {"spanscore.feedback.user.comment": comment} if (comment := say(cause["comments"])) else {}
        span("invoke_agent", root, crash)
        self.made += 1
        if name:
            self.truth[trace_id] = name
        return spans


def _message(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def _score(store, since_ns, metrics):
    for batch in store.cases(Selection(since=timestamp(since_ns)), 2000) if metrics else ():
        cases = [case for case, _ in batch]
        scores = score_cases(cases, metrics)
        with store.write() as con:
            save_scores(con, cases, scores)
