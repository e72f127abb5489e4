"""Rates corrected by people's labels, in words."""

from collections.abc import Collection, Mapping

from spanscore_collector.store import Selection, Store
from spanscore_console.escaping import for_terminal
from spanscore_scorer.labelling import Corrected, SeriesKey, corrected_rates
from spanscore_scorer.wording import percent


def correction_remarks(store: Store, selection: Selection, series: Collection[SeriesKey]) -> list[str]:
    """One for each of these series that has random labels."""
    with store.read(drain=False) as con:
        rates = corrected_rates(con, selection, metrics={metric for metric, _, _ in series})
    return remarks_on({key: rates[key] for key in series if key in rates})


def remarks_on(rates: Mapping[SeriesKey, Corrected]) -> list[str]:
    remarks = []
    for (metric, method, conversations), corrected in rates.items():
        figures = "{} ({} to {}) ".format(*map(percent, corrected.rate)) if corrected.rate else ""
        subject = f"{metric} ({method}){' on conversations' * conversations}"
        remarks.append(for_terminal(f"Corrected rate of {subject}: {figures}{basis_of(corrected)}."))
    return remarks


def basis_of(corrected: Corrected) -> str:
    if corrected.rate is None:
        return "too little of this traffic's random sample is labelled; run `spanscore label`"
    widened = f"; widened for {corrected.unanswered:,} unanswered" * bool(corrected.unanswered)
    return f"as people would judge it, from {corrected.labels:,} random label{'s' * (corrected.labels != 1)}{widened}"
