"""Does the evidence in the trace support every claim of the answer?"""

import re
from typing import TYPE_CHECKING, ClassVar

from spanscore_collector.case import Case
from spanscore_scorer.evidence import by_turn
from spanscore_scorer.grounding.claims import split_claims
from spanscore_scorer.metric import DualMetric
from spanscore_scorer.result import Result, not_applicable, scored

if TYPE_CHECKING:
    from spanscore_scorer.judging.client import Consultation


class Faithfulness(DualMetric):
    prompts: ClassVar[tuple[str, ...]] = ("faithfulness",)

    name: str = "faithfulness"

    def measure(self, case: Case) -> Result:
        claims = []
        known: set[str] = set()
        for number, turn, evidence in by_turn(case):
            known.update(word[:4] for p in evidence.added for word in re.findall(r"\w+", p.text.lower()))
            for claim in split_claims(turn.output or ""):
                words = re.findall(r"\w{4,}|\d+", claim.text.lower())
                novel = [word for word in words if word[:4] not in known]
                bad = any(word.isdigit() for word in novel) or len(novel) > 0.6 * len(words)
                verdict = "supported" if not bad else "unverifiable" if evidence.gap else "unsupported"
                claims.append(
                    {
                        "text": claim.text,
                        "start": claim.start,
                        "end": claim.end,
                        "verdict": verdict,
                        "evidence": None,
                        "span_id": None,
                        "turn": number,
                        "why": "",
                    }
                )
        failed = [claim for claim in claims if claim["verdict"] == "unsupported"]
        if not claims:
            return not_applicable("the answer makes no claim")
        if not failed and any(claim["verdict"] == "unverifiable" for claim in claims):
            return not_applicable("evidence is incomplete", evidence_missing=True, details={"claims": claims})
        score = 1 - len(failed) / len(claims)
        reason = f'Unsupported: "{failed[0]["text"]}"' if failed else "Every claim is supported"
        return scored(
            score,
            passed=score >= self.threshold,
            reason=reason,
            span_ids=[case.output_span_id],
            stage="generation",
            turn=failed[0]["turn"] if failed else None,
            details={"claims": claims},
        )

    async def ask(self, case: Case, judge: "Consultation") -> Result:
        from spanscore_scorer.judging.faithfulness import judge_faithfulness

        return await judge_faithfulness(case, judge, threshold=self.threshold)
