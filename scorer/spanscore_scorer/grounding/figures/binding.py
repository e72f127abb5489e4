"""Whether a figure or a word that is in the evidence is given there for the same thing."""

from collections.abc import Iterable, Sequence

from spanscore_scorer.grounding.figures.arithmetic import NAMES_A_THING
from spanscore_scorer.grounding.index.evidence_index import EvidenceIndex
from spanscore_scorer.grounding.index.pieces import Piece
from spanscore_scorer.grounding.text.values import Value, find_values
from spanscore_scorer.grounding.text.words import WORD, term_of, terms_in

_HALF_WEIGHT = 30  # characters from the figure at which a word counts half
_BESIDE = 0.6  # what a word counts in another part of the figure's record
_CLEARLY, _VERY_CLEARLY = 1.25, 1.5
_LEAST_LEAD = 1.6  # about one rare word beside the figure
_LATEST = 40


def fits_another_better(
    value: Value, text: str, others: Sequence[Value], headings: str, pieces: Iterable[Piece], index: EvidenceIndex
) -> bool:
    """True if the words around the figure in the claim fit another figure of the evidence better than its own."""
    if value.text.lower() == "one":  # mostly a pronoun
        return False
    around = dict.fromkeys(terms_in(headings), 0.4) | _keys_around(value, text, others)
    worth = {key: nearness * index.rarity(key) for key, nearness in around.items() if key in index.holders}
    also_given = {key for other in (*others, *find_values(headings)) for key in other.readings}
    own = rival = 0.0
    for piece in pieces:
        alike = [other for other in piece.values[:40] if _is_alike(value, other)]
        if alike and piece.passage.source != "user":
            above = {key for key in worth if any(key in each.keys for each in piece.lineage)}
            record = index.record_of(piece) if piece.fields else ()
            beside = {key for key in worth.keys() - above if any(key in each.keys for each in record)}
            of_record = sum(worth[key] for key in above) + _BESIDE * sum(worth[key] for key in beside)
            for other in alike:
                near = _keys_near(other, piece)
                fit = of_record + sum(worth.get(key, 0) * nearness for key, nearness in near.items())
                if not set(value.readings).isdisjoint(other.keys):
                    own = max(own, fit)
                elif also_given.isdisjoint(other.keys):
                    rival = max(rival, fit)
    factor = _VERY_CLEARLY if value.is_identifier or value.is_small_count else _CLEARLY
    return rival > max(factor * own, own + _LEAST_LEAD)


def words_of_other_records(text: str, best: Sequence[Piece], index: EvidenceIndex) -> set[str]:
    """The claim's terms that another record has in a field in which the claim's own record has something else."""
    if not best or not best[0].fields:
        return set()
    said = set(terms_in(text))
    record = index.record_of(best[0])
    differing: set[str] = set()
    agreeing: set[str] = set()
    for key, terms in (pair for piece in record for pair in piece.categories):
        (agreeing if terms <= said else differing).add(key)
    return {
        term
        for term in said.difference(*(piece.keys for piece in record))
        for piece in index.holders.get(term, [])[-_LATEST:]
        for key, terms in piece.categories
        if term in terms and key in differing - agreeing and 2 * len(terms & said) > len(terms)
    }


def _keys_near(value: Value, piece: Piece) -> dict[str, float]:
    if value.key is None:
        return _keys_around(value, piece.text, ())
    return dict.fromkeys(terms_in(value.key) if value.key else piece.keys, 1)  # a list's length has no key of its own


def _is_alike(value: Value, other: Value) -> bool:
    if not set(value.readings).isdisjoint(other.keys):
        return True
    is_same_kind = value.kind == other.kind and value.is_identifier == other.is_identifier and other.key != ""
    if value.is_identifier:
        return is_same_kind and abs(len(value.text) - len(other.text)) <= 1
    if NAMES_A_THING.search(other.key or ""):
        return False
    return is_same_kind and (value.unit == other.unit or not (value.unit and other.unit))


def _keys_around(value: Value, text: str, others: Sequence[Value]) -> dict[str, float]:
    """Each with a weight for its nearness."""
    found = [
        (word.start(), word.end(), term_of(word[0]))
        for word in WORD.finditer(text, max(value.start - 200, 0), value.end + 200)
    ]
    found += [
        (other.start, other.end, other.readings[0]) for other in others if other.is_identifier or other.kind != "number"
    ]
    distances = {(max(value.start - end, start - value.end), key) for start, end, key in found if key}
    return {key: 1 / (1 + (apart / _HALF_WEIGHT) ** 2) for apart, key in sorted(distances, reverse=True) if apart >= 0}
