"""Pairs the calls that were made with those that were expected, with or without regard to order."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from spanscore_collector.case import ExpectedTool, ToolCall
from spanscore_scorer.matching.json_values import canonical, differences
from spanscore_scorer.metrics.tools.tool_calls import arguments_known, parallel

ArgumentRule = Literal["exact", "subset", "ignore"]


@dataclass(slots=True)
class Matching:
    met: int = 0
    unverified: list[ToolCall] = field(default_factory=list)
    """Calls of the right tool whose arguments cannot be checked."""
    wrong_arguments: list[tuple[ExpectedTool, ToolCall]] = field(default_factory=list)
    missing: list[ExpectedTool] = field(default_factory=list)
    extra: list[ToolCall] = field(default_factory=list)


def fits(expected: ExpectedTool, call: ToolCall, rule: ArgumentRule) -> bool:
    if expected.name != call.name:
        return False
    if expected.arguments is None or rule == "ignore":
        return True
    if not arguments_known(call):
        return False
    if rule == "exact":
        return canonical(expected.arguments) == canonical(call.arguments)
    return not any(differences(expected.arguments, call.arguments, extra_keys=True))


def match(expected: Sequence[ExpectedTool], calls: Sequence[ToolCall], rule: ArgumentRule) -> Matching:
    """Meets as many expectations as can be met: those with arguments choose first, as the others take any call."""
    specific = [tool for tool in expected if tool.arguments is not None and rule != "ignore"]
    general = [tool for tool in expected if tool.arguments is None or rule == "ignore"]
    partners = _pair_subsets(specific, calls) if rule == "subset" else _pair_equals(specific, calls)
    taken = set(partners.values())
    matching = Matching(met=len(taken))

    # Calls with unknown arguments queue last, and so are left to the expectations that they might meet.
    free: defaultdict[str, deque[int]] = defaultdict(deque)
    for index in sorted(range(len(calls)), key=lambda index: not arguments_known(calls[index])):
        if index not in taken:
            free[calls[index].name].append(index)
    for tool in general:
        if free[tool.name]:
            free[tool.name].popleft()
            matching.met += 1
        else:
            matching.missing.append(tool)
    for tool in (tool for index, tool in enumerate(specific) if index not in partners):
        queue = free[tool.name]
        if not queue:
            matching.missing.append(tool)
        elif arguments_known(calls[queue[-1]]):
            matching.wrong_arguments.append((tool, calls[queue.popleft()]))
        else:
            matching.unverified.append(calls[queue.pop()])
    matching.extra = [calls[index] for index in sorted(index for queue in free.values() for index in queue)]
    return matching


def _pair_equals(expected: Sequence[ExpectedTool], calls: Sequence[ToolCall]) -> dict[int, int]:
    equals: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, call in enumerate(calls if expected else ()):
        if arguments_known(call):
            equals[call.name, canonical(call.arguments)].append(index)
    return {
        index: queue.popleft()
        for index, tool in enumerate(expected)
        if (queue := equals.get((tool.name, canonical(tool.arguments))))
    }


def _pair_subsets(expected: Sequence[ExpectedTool], calls: Sequence[ToolCall]) -> dict[int, int]:
    if not expected or not calls:
        return {}
    from scipy.sparse import csgraph, csr_array

    edges = list(_subset_fits(expected, calls))
    ends = [place for place, _ in edges], [index for _, index in edges]
    graph = csr_array(([True] * len(edges), ends), shape=(len(expected), len(calls)))
    partners = csgraph.maximum_bipartite_matching(graph, perm_type="column")
    return {index: int(partner) for index, partner in enumerate(partners) if partner >= 0}


def _subset_fits(expected: Sequence[ExpectedTool], calls: Sequence[ToolCall]) -> Iterator[tuple[int, int]]:
    """The places of each expectation with arguments and each call that has at least those."""
    holders: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index, call in enumerate(calls):
        for leaf in (None, *_leaves(call.arguments)):
            holders[call.name, leaf].append(index)
    for place, tool in enumerate(expected):
        if tool.arguments is not None:
            # Only the calls that hold its rarest value need to be tried.
            likely = min((holders[tool.name, leaf] for leaf in (None, *_leaves(tool.arguments))), key=len)
            yield from ((place, index) for index in likely if fits(tool, calls[index], "subset"))


def _leaves(value: object, path: tuple[Hashable, ...] = ()) -> Iterator[Hashable]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, canonical(value)


def in_order(
    expected: Sequence[ExpectedTool], calls: Sequence[ToolCall], rule: ArgumentRule
) -> tuple[int, ToolCall | None]:
    """How many expectations are met in their order, and the first call that came too early.

    A call with unknown arguments counts as fitting here, since `match` reports it.
    """
    masks = fit_masks(expected, calls, rule)
    sequence, reached = _best_sequence(calls, masks)
    # Longest common subsequence, one bit an expectation (Hyyrö's recurrence).
    unmet = everything = (1 << len(expected)) - 1
    for index in sequence:
        hits = unmet & masks[index]
        unmet = ((unmet + hits) | (unmet - hits)) & everything
    early = next((call for call, mask in zip(calls, masks, strict=True) if mask >> reached & 1), None)
    return len(expected) - unmet.bit_count(), early


def fit_masks(expected: Sequence[ExpectedTool], calls: Sequence[ToolCall], rule: ArgumentRule) -> list[int]:
    """For each call, a bit for each expectation that it fits, or may fit since its arguments are unknown."""
    by_name: defaultdict[str, int] = defaultdict(int)
    by_arguments: defaultdict[Hashable, int] = defaultdict(int)
    for index, tool in enumerate(expected):
        by_name[tool.name] |= 1 << index
        by_arguments[tool.name, canonical(tool.arguments)] |= 1 << index
    masks = [
        by_arguments[call.name, None] | by_arguments[call.name, canonical(call.arguments)]
        if rule != "ignore" and arguments_known(call)
        else by_name[call.name]
        for call in calls
    ]
    for place, index in _subset_fits(expected, calls) if rule == "subset" else ():
        masks[index] |= 1 << place
    return masks


def first_fits(expected: Sequence[ExpectedTool], calls: Sequence[ToolCall], rule: ArgumentRule) -> dict[int, ToolCall]:
    """For each expectation, by its place, the first call that fits it or may fit it."""
    found, seen = {}, 0
    for call, mask in zip(calls, fit_masks(expected, calls, rule), strict=True):
        while new := mask & ~seen:
            place = new.bit_length() - 1
            found[place] = call
            seen |= 1 << place
    return found


def _best_sequence(calls: Sequence[ToolCall], masks: list[int]) -> tuple[list[int], int]:
    """Lines up parallel calls as the expectations want them. Also gives how many of those were met from the start."""
    # Calls are in start order, so those parallel to one directly follow it.
    limits = [
        bisect_left(range(len(calls)), True, lo=index + 1, key=lambda later: not parallel(call, calls[later]))
        for index, call in enumerate(calls)
    ]
    sequence: list[int] = []
    ready: list[int] = []
    admitted = reached = 0

    def wait(index: int, start: int) -> float:
        ahead = masks[index] >> start
        return (ahead & -ahead).bit_length() or float("inf")

    while len(sequence) < len(calls):
        limit = min((limits[index] for index in ready), default=len(calls))
        while admitted < limit:
            ready.append(admitted)
            limit = min(limit, limits[admitted])
            admitted += 1
        if wanted := [index for index in ready if masks[index] >> reached & 1]:
            # Of those that fit, spend the one that later expectations need least.
            chosen = max(wanted, key=lambda index: (wait(index, reached + 1), -limits[index]))
            reached += 1
        else:
            chosen = min(ready, key=lambda index: (limits[index], wait(index, reached)))
        ready.remove(chosen)
        sequence.append(chosen)
    return sequence, reached
