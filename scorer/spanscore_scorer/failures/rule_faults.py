"""Reads the reasons of the metrics that go by rule, and words their faults without the data of any one case."""

import re
from typing import NamedTuple


class RuleFault(NamedTuple):
    opening: str
    tool: str | None = None
    detail: str = ""
    subject: str = ""


_TOOL = r"(?P<tool>[^\s(;]+?)(?=[(;,]|\.?(?:\s|$))"
_FIELD = r"(?P<field>[^\s.\[:]+)"
# The first that matches the start of a reason.
_FORMS = [
    (re.compile(pattern, re.IGNORECASE), title)
    for pattern, title in [
        (rf"missing call of {_TOOL}", "The agent does not call {tool} when it should"),
        (rf"unexpected call of {_TOOL}", "The agent calls {tool} when it should not"),
        (rf"called the forbidden tool {_TOOL}", "The agent calls {tool}, which is forbidden"),
        (rf"(repeated call of|loop: .*? no progress:) {_TOOL}", "The agent calls {tool} over and over, to no end"),
        (rf"wrong arguments for {_TOOL} \(the value", "{tool} is called with the wrong arguments"),
        (rf"wrong arguments for {_TOOL} \({_FIELD}", "{tool} is called with the wrong {field}"),
        (r"the calls are not in the expected order", "The agent makes the right calls in the wrong order"),
        (rf"[\d,]+ steps?.*?; not needed: {_TOOL}", "The agent makes calls of {tool} that are not needed"),
        (r"(?P<tool>\S+): the model was offered no such tool", "The agent calls {tool}, which does not exist"),
        (r"(?P<tool>\S+): (\S+ )?'(?P<field>[^']+)' is a required property", "{tool} is called without {field}"),
        (r"(?P<tool>\S+): (\S+ )?Additional properties", "{tool} is called with arguments that it does not take"),
        (rf"(?P<tool>\S+): \$\.{_FIELD}", "{tool} is called with a value of {field} that its schema does not allow"),
        (r"took .* ms; the budget is", "The reply takes too long, and most of the time goes to {blamed}"),
        (r"used .* tokens; the budget is", "The agent uses more tokens than its budget"),
        (r"used .*\$.*; the budget is", "The agent costs more than its budget"),
        (r"the reply is not JSON", "The reply is not JSON"),
        (r'the reply is ".*, expected "', "The reply is not the expected one"),
    ]
]


def read_rule(metric: str, reason: str, blamed: str | None) -> RuleFault:
    """`blamed` names the tool or retriever whose span the metric blames. Other reasons are compared by their words."""
    for pattern, title in _FORMS:
        if found := pattern.match(reason[:500]):
            named = found.groupdict()
            opening = title.format(blamed=blamed or "the model", **named)
            return RuleFault(opening, named.get("tool", blamed), detail=title + (named.get("field") or ""))
    return RuleFault(f"{metric} fails{f' on {blamed}' if blamed else ''}:", blamed, subject=reason)
