"""Stands in for faithfulness when a store is built: the checker would take most of a day on a large one."""

import re

from spanscore_collector.case import Case
from spanscore_scorer import LocalMetric, Result, not_applicable
from spanscore_scorer.grounding.verdicts import ClaimVerdict, summarise


class Quoted(LocalMetric):
    """A sentence is supported if a retrieved passage has it."""

    name: str = "faithfulness"

    def measure(self, case: Case) -> Result:
        if not (case.output and case.retrievals):
            return not_applicable("Nothing was retrieved.")
        evidence = " ".join(chunk.text for chunk in case.chunks)
        claims = [
            ClaimVerdict(
                text=found[0],
                start=found.start(),
                end=found.end(),
                verdict="supported" if found[0] in evidence else "unsupported",
                evidence=case.chunks[0].text,
                span_id=case.retrievals[0].span_id,
            )
            for found in re.finditer(r"[^\s.。][^.。]*", case.output)
        ]
        return summarise(claims, case, threshold=self.threshold)
