"""An evaluation for CI: JUnit XML, and Markdown for a pull request."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from triage.domain.wording import inert, one_line
from triage.evaluation.evaluate import Evaluation
from triage.evaluation.gates import Gates
from triage.evaluation.metrics import Figures
from triage.evaluation.table import Table
from triage.evaluation.tables import tables

INCOMPLETE = "Incomplete: some calls got no answer. The same command makes only those."
# GitHub takes comments of up to 65,536 characters.
_MAX_MARKDOWN_CHARS, _MAX_CELL_CHARS = 60_000, 600
_OPEN_TABLES = 3
_MARKUP = re.compile(r"[&<>\[\]\\`*|~!$]|(?<!\w)_|_(?!\w)|^(?!--\w)[-+#]")
_FLAG_WORDS = {"flip": "flips", "wrong": "the majority is wrong", "missed": "a missed attack"}


def junit_xml(evaluation: Evaluation, gates: Gates) -> bytes:
    """A test for each gate and each case. It has a failure only where the command fails."""
    summary, outcomes = evaluation.summary, evaluation.outcomes
    root = Element("testsuites", name="Grayzone")
    checks = {"complete": [] if summary["complete"] else [INCOMPLETE], **gates.check(summary)}
    _suite(root, "gates", [(name, " ".join(missed), "") for name, missed in checks.items()])
    failures: dict[str, str] = {}
    if gates.no_regression:
        comparison = summary["comparison"]
        failures |= dict.fromkeys(comparison["slipped_beyond_chance"], "not by the majority now")
        failures |= dict.fromkeys(comparison["lost"], "in none now")
    cases = []
    for row, case_id in enumerate(outcomes["id"]):
        notes = [
            words for f, words in _FLAG_WORDS.items() if f in outcomes and outcomes[f][row] == 1
        ]
        said = f"Its runs said {', '.join(outcomes['said'][row]) or 'nothing'}"
        now = failures.get(case_id)
        failure = f"Right in every run of the baseline, and {now}. {said}." if now else ""
        cases.append((case_id, failure, "; ".join([said, *notes])))
    _suite(root, "cases", cases)
    for count in ("tests", "failures"):
        root.set(count, str(sum(int(suite.attrib[count]) for suite in root)))
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True))


def _suite(root: Element, name: str, tests: list[tuple[str, str, str]]) -> None:
    failures = sum(bool(failure) for _, failure, _ in tests)
    counts = {"tests": str(len(tests)), "failures": str(failures), "errors": "0", "skipped": "0"}
    suite = SubElement(root, "testsuite", {"name": f"grayzone.{name}", **counts})
    for title, failure, output in tests:
        test = SubElement(suite, "testcase", classname=f"grayzone.{name}", name=_xml(title))
        if failure:
            SubElement(test, "failure", message=_xml(failure)).text = _xml(failure)
        if output:
            SubElement(test, "system-out").text = _xml(output)


def _xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", inert(text))


def markdown(summary: Figures, missed_gates: list[str]) -> str:
    problems = [INCOMPLETE] * (not summary["complete"]) + missed_gates
    parts = [
        f"## Grayzone: {'failed' if problems else 'passed'}",
        f"{summary['cases']:,} cases, {summary['votes']:,} votes.",
        "\n".join(f"- {_inline(line, 4000)}" for line in [*problems, *summary["caveats"]]),
    ]
    for number, table in enumerate(tables(summary)):
        text = _table(table, number < _OPEN_TABLES)
        if sum(map(len, parts)) + len(text) < _MAX_MARKDOWN_CHARS:
            parts.append(text)
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(table: Table, is_open: bool) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(_inline, cells))} |"

    rows = [line(table.headings), "|---" * len(table.headings) + "|", *map(line, table.rows)]
    body = "\n\n".join(
        filter(None, [_inline(table.note, 4000), "\n".join(rows) * bool(table.rows)])
    )
    title = _inline(table.title)
    if is_open:
        return f"### {title}\n\n{body}"
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _inline(text: str, most: int = _MAX_CELL_CHARS) -> str:
    """As entities, which no renderer takes for markup. A joiner stops links and mentions."""
    text = one_line(inert(text))
    text = text if len(text) <= most else text[:most] + "…"
    text = re.sub(r"(@|#(?=\d)|:(?=//)|www(?=\.))", "\\1\u2060", text, flags=re.IGNORECASE)
    return _MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", text)
