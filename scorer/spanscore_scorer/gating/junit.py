"""A gate's result as JUnit XML: one suite of its checks, and one of the goldens.

An inconclusive check is a failure of type `inconclusive`. A golden that failed any repeat is a failure, even if the
gate passed.
"""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from spanscore_scorer.gating.text import advice, check_line, golden_lines, metric_name, place_of, printable
from spanscore_scorer.gating.verdict import Decision


def as_junit(result: Decision) -> str:
    """An inconclusive check is a failure of that type, since the format knows nothing in between."""
    root = Element("testsuites", name=f"spanscore {result.run_id}")
    checks, goldens = (SubElement(root, "testsuite", name=name) for name in ("gate", "goldens"))
    for check in result.checks:
        case = SubElement(checks, "testcase", classname="gate", name=f"{check.name}: {metric_name(check.metric)}")
        if check.verdict == "pass":
            SubElement(case, "system-out").text = check_line(check)
        else:
            failure = SubElement(case, "failure", type=check.verdict, message=check_line(check))
            failure.text = advice(result) if check.verdict == "inconclusive" else None
    for golden in result.goldens:
        case = SubElement(goldens, "testcase", classname="goldens", name=printable(golden.golden_id))
        if golden.reason is not None:
            kind = "error" if golden.unscored else "failure"
            message = place_of(golden) + printable(golden.reason)
            problem = SubElement(case, kind, type=golden.stage or kind, message=message)
            problem.text = "\n".join(golden_lines(golden))
    for group in (root, checks, goldens):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            group.set(attribute, str(len(group.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
