import csv
import io
import json

import pytest
import xlsxwriter

from support import alert, answer, decided, distinct, label_all, standings, triage, votes
from triage import InputError
from triage.domain.config import Config
from triage.review.export import write_decisions
from triage.rules.files import read_rules

SHEET = """Corrections, week 12
Alert ID;Analyst Verdict;Notes;Rule;When
c1;False Positive;;A spray with no successful login is benign;title contains spray and successes = 0
c2;TP;;A spray that ends in a login is an attack;title contains spray and successes > 0
"""


def spray(number, successes):
    return alert(
        number,
        "Password spray",
        successes=successes,
        user=f"user{number}",
        source=f"203.0.113.{number}",
    )


def states(workspace):
    return [(rule.text, rule.state) for rule in workspace.rules.list()]


def test_one_import_teaches_both_sides_of_a_spray(any_database, open_workspace, server, tmp_path):
    server.reply = lambda request: answer("benign" if request.repeat else "malicious")
    workspace = open_workspace(server.member(runs=2))
    workspace.add([spray(1, 0), spray(2, 1), spray(3, 0), spray(4, 3)])
    workspace.run()
    before, calls = decided(workspace), len(server.requests)
    (tmp_path / "sheet.csv").write_text(SHEET)
    dry = workspace.feedback.import_file(tmp_path / "sheet.csv", dry_run=True)
    assert (dry.labels, len(dry.rules), decided(workspace), states(workspace)) == (2, 2, before, [])
    done = workspace.feedback.import_file(tmp_path / "sheet.csv")
    assert len(server.requests) == calls
    workspace.add([spray(5, 0), spray(6, 1)])
    workspace.run()
    found = [
        (decided(workspace)[f"c{n}"].verdict, decided(workspace)[f"c{n}"].decided_by)
        for n in range(3, 7)
    ]
    assert found == [("benign", "rule"), ("malicious", "rule")] * 2
    assert workspace.feedback.import_file(tmp_path / "sheet.csv").unchanged == 2
    workspace.feedback.undo(done.number)
    assert {case_id: decided(workspace)[case_id] for case_id in before} == before
    assert {state for _, state in states(workspace)} == {"retired"}
    assert workspace.feedback.import_file(tmp_path / "sheet.csv").labels == 2
    assert decided(workspace)["c3"].decided_by == "rule"


def test_an_unsafe_or_unproven_dismissal_stays_a_draft(workspace):
    workspace.add([spray(1, 0), spray(2, 1)])
    done = workspace.feedback.import_file(
        [
            {"id": "c1", "verdict": "FP", "rule": "Too wide", "when": "title contains spray"},
            {"id": "c1", "verdict": "FP", "rule": "Unproven", "when": "host = printer"},
            {"id": "c2", "verdict": "TP", "rule": "Broken", "when": "host =="},
            {"rule": "Plain words"},
        ],
        activate=lambda work: True,
    )
    assert states(workspace) == [
        ("Too wide", "draft"),
        ("Unproven", "draft"),
        ("Plain words", "active"),
    ]
    assert [saved.held for saved in done.rules][:2] == [
        "it would dismiss labelled attacks (c2)",
        "no labelled case matches it",
    ]
    assert "record 3: the label is used, but not the rule" in str(done.rejections[0])


COMMENTS = [
    {"id": "c0", "verdict": "benign", "comment": "This is our weekly vulnerability scanner."},
    {"id": "c1", "verdict": "benign", "comment": "weekly vulnerability scan from our scanner"},
    {"id": "c2", "verdict": "benign", "comment": "The backup job has an expired password."},
    {"id": "c3", "verdict": "malicious", "comment": "This is our weekly vulnerability scanner."},
    {"id": "c4", "verdict": "benign", "comment": "False positive"},
]


def test_comments_become_drafts_with_similar_ones_merged(workspace):
    workspace.add(distinct(6))
    workspace.feedback.import_file(COMMENTS)
    expected = [
        ("draft", "benign", ["c0", "c1"]),
        ("draft", "benign", ["c2"]),
        ("draft", "malicious", ["c3"]),
    ]
    assert [(rule.state, rule.verdict, rule.cases) for rule in workspace.rules.list()] == expected
    assert (workspace.rules.get(1).text, workspace.rules.get(1).worded_by) == (
        COMMENTS[0]["comment"],
        None,
    )
    later = workspace.feedback.import_file([COMMENTS[1] | {"id": "c5"}])
    assert workspace.rules.get(1).cases == ["c0", "c1", "c5"]
    workspace.feedback.undo(later.number)
    assert [(rule.state, rule.verdict, rule.cases) for rule in workspace.rules.list()] == expected


def test_a_model_may_word_the_drafts_and_is_named(open_workspace, server):
    workspace = open_workspace(server.member())
    workspace.add(distinct(2))
    server.reply = lambda request: json.dumps(
        {"rationale": "The weekly scan is benign.", "verdict": "benign"}
    )
    workspace.feedback.import_file(COMMENTS[:2], word_with="openai/scripted")
    (rule,) = workspace.rules.list()
    assert (rule.text, rule.worded_by, len(server.requests)) == (
        "The weekly scan is benign.",
        "openai/scripted",
        1,
    )


def test_feedback_waits_for_its_case_unless_undone(workspace):
    assert workspace.feedback.import_file([{"id": "c0", "verdict": "TP"}]).waiting == ["c0"]
    workspace.feedback.undo(workspace.feedback.import_file([{"id": "c1", "verdict": "TP"}]).number)
    workspace.add(distinct(2))
    assert [decision.decided_by for decision in workspace.decisions()] == ["analyst", None]


def test_undo_restores_the_earlier_label_and_its_recurrences(workspace):
    label_all(workspace, [alert(0)], "malicious")
    workspace.add([alert(1)])
    done = workspace.feedback.import_file([{"id": "c0", "verdict": "benign"}])
    assert decided(workspace)["c1"].status == "pending"
    workspace.feedback.undo(done.number)
    assert [(d.verdict, d.decided_by) for d in workspace.decisions()] == [
        ("malicious", "analyst"),
        ("malicious", "precedent"),
    ]


def test_a_growing_spreadsheet_does_not_undo_later_corrections(workspace):
    workspace.add(distinct(2))
    rows = [{"id": "c0", "verdict": "benign", "rule": "Old policy"}]
    workspace.feedback.import_file(rows)
    workspace.label("c0", "malicious", learn=False)
    workspace.rules.retire(1)
    workspace.feedback.import_file([*rows, {"id": "c1", "verdict": "benign"}])
    assert [decision.verdict for decision in workspace.decisions()] == ["malicious", "benign"]
    assert states(workspace) == [("Old policy", "retired")]


@pytest.mark.parametrize(
    "word", ["FP", "fp", "False Positive", "benign_positive", "BenignPositive", " Benign "]
)
def test_verdict_spellings(open_workspace, word):
    workspace = open_workspace()
    workspace.add(distinct(1))
    workspace.feedback.import_file(
        [{"Case ID": "c0", "AI verdict": "malicious", "Disposition": word}]
    )
    assert decided(workspace)["c0"].verdict == "benign"


def test_a_workbook_with_its_own_words_by_the_command(open_workspace, tmp_path):
    workspace = open_workspace()
    workspace.add([{"id": number, "title": f"Kind {number}"} for number in (101, 102, 103)])
    with xlsxwriter.Workbook(tmp_path / "sheet.xlsx") as book:
        sheet = book.add_worksheet("March")
        rows = [
            ["Our corrections"],
            [],
            ["Ticket", "Call"],
            [101, "Noise"],
            [102, "TP"],
            [103, "Closed"],
        ]
        for number, row in enumerate(rows):
            sheet.write_row(number, 1, row)
    options = ["--column", "id=Ticket", "--column", "verdict=Call", "--map", "noise=benign"]
    result = triage(workspace.folder, "feedback", "import", tmp_path / "sheet.xlsx", *options)
    assert result.returncode == 1
    assert "sheet March, row 6: 'Closed' is not a verdict" in result.stderr
    assert [decision.verdict for decision in workspace.decisions()] == ["benign", "malicious", None]
    assert "2 labels withdrawn" in triage(workspace.folder, "feedback", "undo", 1).stdout
    assert json.loads(triage(workspace.folder, "feedback", "list", "--json").stdout)[0]["undone_by"]


def downloaded(workspace, path, keep=None, corrections=None):
    out = io.StringIO()
    write_decisions(workspace.decisions(), "csv", workspace.config.task, out)
    rows = list(csv.DictReader(io.StringIO(out.getvalue())))
    names = [*(keep or rows[0]), *["Correct verdict"] * (corrections is not None)]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, names, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(
            row | {"Correct verdict": (corrections or {}).get(row["id"])} for row in rows
        )
    return path


@pytest.mark.parametrize("keep", [None, ["id", "verdict", "reason"], ["id", "verdict", "status"]])
def test_our_own_output_is_never_an_analysts_word(open_workspace, tmp_path, keep):
    workspace, file = open_workspace(), tmp_path / "decisions.csv"
    workspace.add(distinct(6))
    workspace.run(votes=votes(distinct(6), "b", "b"))
    for corrections, message in ((None, "a machine's verdicts"), ({}, "is empty")):
        with pytest.raises(InputError, match=message):
            workspace.feedback.import_file(downloaded(workspace, file, keep, corrections))
    done = workspace.feedback.import_file(downloaded(workspace, file, keep, {"c1": "TP"}))
    assert (done.labels, done.blank, done.rules, done.rejections) == (1, 5, [], [])
    assert workspace.show("c1").labels[0].reason == ""


def test_names_of_detections_are_no_policy(open_workspace):
    workspace = open_workspace()
    workspace.add(distinct(3))
    titled = workspace.feedback.import_file(
        [{"id": "c0", "verdict": "FP", "Rule": "detection 0", "When": "3 May"}]
    )
    assert (titled.rules, titled.rejections, list(titled.columns)) == ([], [], ["id", "verdict"])
    workspace.feedback.import_file([{"id": "c1", "verdict": "FP", "Rule": "Brute Force v2"}])
    workspace.feedback.import_file(
        [{"id": "c2", "verdict": "FP", "Rule": "It is ours."}], columns={"rule": ""}
    )
    assert states(workspace) == [("Brute Force v2", "draft")]


@pytest.mark.parametrize("first", ["imported", "undone", "labelled by hand too"])
def test_an_old_row_stays_with_its_revision(open_workspace, first):
    workspace, rows = open_workspace(), [{"id": "c1", "verdict": "benign"}]
    workspace.add([alert(1), alert(2, "Other")])
    if first == "labelled by hand too":
        workspace.label("c1", "benign", learn=False)
    workspace.feedback.import_file(rows)
    if first == "undone":
        workspace.feedback.undo(1)
    workspace.add([alert(1, user="root")])
    assert workspace.feedback.import_file([*rows, {"id": "c2", "verdict": "FP"}]).revised == ["c1"]
    assert [workspace.decision(ref).status for ref in ("c1@1", "c1@2")] == ["settled", "pending"]


def test_a_plain_id_does_not_dismiss_the_revision_that_made_it_an_attack(workspace):
    workspace.add([alert(1)])
    workspace.run(votes=votes([alert(1)], "b", "m"))
    workspace.add([alert(1, user="root")])
    workspace.run(votes=votes([alert(1)], "m", "m"))
    assert workspace.feedback.import_file([{"id": "c1", "verdict": "FP"}]).revised == ["c1"]
    assert [decision.revision for decision in workspace.escalations()] == [2]
    assert workspace.decision("c1@1").decided_by == "analyst"
    workspace.feedback.import_file([{"id": "c1@2", "verdict": "FP"}])
    assert workspace.escalations() == []


def test_a_held_label_finds_its_case_in_another_letter_case(workspace):
    assert workspace.feedback.import_file([{"id": "C1", "verdict": "TP"}]).waiting == ["C1"]
    workspace.add([alert(1)])
    assert workspace.decision("c1").verdict == "malicious"


def test_undo_leaves_what_another_import_or_a_person_holds(workspace):
    workspace.add(distinct(3))
    feedback = workspace.feedback
    shared = {"id": "c0", "verdict": "TP", "rule": "Be wary."}
    feedback.import_file(
        [shared, {"id": "c1", "verdict": "TP", "rule": "Be quick."}, {"rule": "Be kind."}]
    )
    feedback.import_file([shared, {"id": "c2", "verdict": "TP"}])
    workspace.rules.edit(3, text="Be very kind.")
    before, shown = standings(workspace), feedback.undo(1, dry_run=True)
    assert (shown.labels, shown.unchanged, [m.id for m in shown.moves]) == (1, 1, ["c1"])
    assert standings(workspace) == before
    feedback.undo(1)
    assert [d.decided_by for d in workspace.decisions()] == ["analyst", None, "analyst"]
    assert [state for _, state in states(workspace)] == ["active", "retired", "active"]
    feedback.undo(2)
    assert [d.decided_by for d in workspace.decisions()] == [None] * 3
    assert [state for _, state in states(workspace)] == ["retired", "retired", "active"]


def test_a_changed_last_day_is_a_change_and_a_past_one_is_rejected(open_workspace):
    workspace = open_workspace()
    for day in ("2098-01-31", "2099-01-31", "2001-01-31"):
        done = workspace.feedback.import_file([{"rule": "Be wary.", "expires": day}])
    assert (workspace.rules.get(1).last_day, "has passed" in str(done.rejections[0])) == (
        "2099-01-31",
        True,
    )
    workspace.feedback.undo(2)
    assert workspace.rules.get(1).last_day == "2098-01-31"


def test_a_conflict_with_a_colleague_is_shown_and_a_sheet_settles_none(open_workspace):
    workspace = open_workspace()
    label_all(workspace, distinct(1), "malicious")
    for name in ("sheet", "another"):
        done = workspace.feedback.import_file([{"id": "c0", "verdict": "FP", "analyst": name}])
        assert ([c.theirs for c in done.conflicts], decided(workspace)["c0"].status) == (
            ["malicious"],
            "review",
        )


@pytest.mark.parametrize("change", [{"comment": "see INC1"}, {"analyst": "lead"}])
def test_a_touched_up_old_row_leaves_a_later_label_alone(open_workspace, change):
    workspace, row = open_workspace(), {"id": "c0", "verdict": "benign"}
    workspace.add(distinct(1))
    workspace.feedback.import_file([row])
    workspace.label("c0", "malicious", learn=False)
    assert workspace.feedback.import_file([row | change]).unchanged == 1
    assert (decided(workspace)["c0"].verdict, decided(workspace)["c0"].status) == (
        "malicious",
        "settled",
    )


def test_a_narrowed_rule_stays_narrow(open_workspace, tmp_path):
    workspace = open_workspace()
    workspace.add(distinct(3))
    row = {"id": "c0", "verdict": "TP", "rule": "Be wary.", "when": "title exists"}
    workspace.feedback.import_file([row])
    workspace.feedback.import_file([row := row | {"when": "title contains detection"}])
    (file := tmp_path / "rules.yaml").write_text(workspace.rules.export())
    workspace.rules.edit(1, when="id = c0", author="colleague")
    workspace.feedback.import_file([row, {"id": "c1", "verdict": "TP"}])
    with pytest.raises(InputError, match="which colleague has since changed"):
        workspace.rules.import_file(file)
    assert [rule.when for rule in workspace.rules.list()] == ["id = c0"]


def test_an_id_comes_back_from_our_csv_without_its_guard(open_workspace):
    workspace = open_workspace()
    workspace.add([alert(1) | {"id": "-Xa3"}])
    workspace.feedback.import_file([{"id": "'-Xa3", "verdict": "TP"}])
    assert decided(workspace)["-Xa3"].verdict == "malicious"


@pytest.mark.parametrize(
    "text",
    [
        "Policy\n------\n- Scans are fine\n  unless they recur\n---\n- Backups are fine.\n---\n",
        "Policy\r\n===\r\nScans are fine unless they recur\r\nBackups are fine.\r\n---\r\n",
    ],
)
def test_a_rule_above_a_line_of_dashes_is_no_heading(tmp_path, text):
    (tmp_path / "rules.md").write_bytes(text.encode())
    found = [rule.text for rule in read_rules(tmp_path / "rules.md", Config().task, "ann")]
    assert found == ["Scans are fine unless they recur", "Backups are fine."]


def test_a_key_given_twice_in_a_file_of_rules_is_refused(tmp_path):
    (tmp_path / "rules.yaml").write_text("rules:\n- text: Ours\n  when: a = 1\n  when: b = 2\n")
    with pytest.raises(InputError, match=r"line 4: .*'when' is given twice"):
        read_rules(tmp_path / "rules.yaml", Config().task, "ann")


def test_ids_in_capitals_find_their_cases_and_one_cause_is_said_a_few_times(
    open_workspace, tmp_path
):
    workspace = open_workspace()
    workspace.add([alert(n) for n in range(9)])
    rows = ["id,verdict", "C0,TP", *(f"c{n},Escalated" for n in range(1, 9))]
    (sheet := tmp_path / "sheet.csv").write_text("\n".join(rows))
    said = triage(workspace.folder, "feedback", "import", sheet).stderr
    assert decided(workspace)["c0"].decided_by == "analyst"
    assert said.count("'Escalated'") == 4 and "5 more rows" in said and "--map" in said
