"""A comparison as JUnit XML: a slower row is a failure, and an inconclusive one is skipped."""

import re
from xml.etree import ElementTree

from stepwatch.job_results.compare import CompareResult
from stepwatch.measure.memory_comparison import MemoryComparison
from stepwatch.report import compare_wording as words
from stepwatch.report import wording
from stepwatch.report.explanation import details

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def comparison_as_junit(result: CompareResult) -> str:
    root = ElementTree.Element("testsuites")
    name = f"stepwatch {wording.span(result.before, result.after)}"
    suite = ElementTree.SubElement(root, "testsuite", name=name)
    for comparison in (*result.worst_first(), *result.skipped):
        seconds = sum(round.duration for side in comparison.rounds for round in side)
        is_a_peak = isinstance(comparison, MemoryComparison)
        where = {
            "classname": comparison.env,
            "name": comparison.row.label + f" {comparison.metric}" * is_a_peak,
            "time": f"{seconds:.3f}",
        }
        case = ElementTree.SubElement(suite, "testcase", where)
        message = (
            comparison.skipped
            if comparison.skipped is not None
            else words.result_in_words(comparison)
        )
        lines = [message, words.levels_in_words(comparison), words.counters_in_words(comparison)]
        if explanation := result.explanations.get(comparison):
            lines += (text for text, _ in details(explanation, result.after.label))
        if comparison.skipped is not None or comparison.verdict == "inconclusive":
            ElementTree.SubElement(
                case, "error" if all(comparison.failures) else "skipped", message=message
            )
        elif comparison.verdict == "slower":
            ElementTree.SubElement(case, "failure", message=message)
        ElementTree.SubElement(case, "system-out").text = "\n".join(filter(None, lines))
    for module, failure in result.unimportable.items():
        case = ElementTree.SubElement(suite, "testcase", classname="import", name=module)
        ElementTree.SubElement(case, "error", message=failure.message)
    counted = {
        "tests": "testcase",
        "failures": "*/failure",
        "errors": "*/error",
        "skipped": "*/skipped",
    }
    suite.attrib |= {key: str(len(suite.findall(path))) for key, path in counted.items()}
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
