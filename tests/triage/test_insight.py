import json
import random

import numpy as np
import pytest

from memory.novelty import choose_mix
from support import alert, decided, triage, votes, write_lines

DAY = 24 * 60
KINDS = {
    "Failed login": "password rejected by the ssh daemon for",
    "Package installed": "the package manager installed an update requested by",
    "Backup finished": "nightly backup job wrote an archive owned by",
}
PEOPLE = ["ops", "web", "mail", "build", "print", "proxy", "audit", "deploy", "cache", "relay"]


def routine(number, minutes=None, title=None):
    rng = random.Random(number)
    title = title or rng.choice(sorted(KINDS))
    user = f"{rng.choice(PEOPLE)}-{rng.choice(PEOPLE)}"
    return alert(number, title, minutes, user=user, host=f"h{number}", log=f"{KINDS[title]} {user}")


def ransom(number):
    case = alert(number, "Mass file encryption")
    case["alert"] = {
        "demand": f"pay bitcoin to unlock your documents, victim {'abcdef'[number % 6]}x"
    }
    return case


def history(count=80):
    return [routine(n) | {"verdict": "benign"} for n in range(count)]


def test_with_too_little_history_nothing_is_flagged(tmp_path, open_workspace):
    workspace = open_workspace()
    workspace.add(history(20), labels=True)
    done = triage(workspace.folder, "novelty", write_lines(tmp_path / "f", [ransom(1)]), "--json")
    assert [(c["id"], c["novel"]) for c in json.loads(done.stdout)] == [("c1", False)]
    assert "too little history" in done.stderr


def test_a_stranger_scores_highest_and_nothing_is_stored(open_workspace):
    workspace = open_workspace()
    workspace.add(history(), labels=True)
    *usual, stranger = workspace.novelty([*map(routine, range(200, 260)), ransom(300)]).cases
    assert stranger.novel and stranger.score > max(case.score for case in usual)
    assert "bitcoin" in " ".join(stranger.strange)
    assert sum(case.novel for case in usual) <= 4
    assert workspace.totals().cases == 80


def test_an_emerging_pattern_is_one_item_until_it_is_labelled(workspace):
    workspace.add(history(), labels=True)
    dismissed, escalated = [ransom(n) for n in (301, 302, 303)], alert(400, "Satellite hijacked")
    workspace.add([*dismissed, escalated])
    workspace.run(votes=votes(dismissed, "b", "b") + votes([escalated], "m", "m"))
    (item,) = workspace.queue("novel")
    assert (item.id, item.cases, item.first_seen) == ("c301", 3, decided(workspace)["c301"].time)
    assert "bitcoin" in " ".join(workspace.show("c301").strange)
    assert decided(workspace)["c400"].lane != "novel"
    numbers = workspace.review.label(["c301"], "benign").numbers
    workspace.learn()
    assert workspace.queue("novel") != [item]
    workspace.review.undo(numbers)
    assert workspace.queue("novel") == [item]
    workspace.label("c301", "benign")
    workspace.label("c302", "benign")
    assert workspace.queue("novel") == []


def weeks(change=None):
    cases = []
    for n in range(700):
        minutes, recent = n * 35 * DAY // 700, n >= 560
        case = routine(n, minutes)
        if change == "inputs" and recent and n % 4 == 0:
            case = alert(n, "Crypto miner", minutes, host=f"h{n}")
        attack = change == "labelling" and recent and case["title"] == "Failed login"
        cases.append(case | {"verdict": "malicious" if attack else "benign"})
    return cases


def test_a_flood_of_one_alert_is_no_drift(open_workspace):
    workspace = open_workspace()
    flood = [alert(1000 + n, "Scan", 33 * DAY + n / 100) | {"verdict": "TP"} for n in range(2000)]
    workspace.add(weeks() + flood, labels=True)
    found = workspace.drift()
    assert (found.alarm, found.inputs.p_value > 0.05) == (False, True)


def test_new_inputs_are_told_from_new_policy(workspace):
    workspace.add(weeks("inputs"), labels=True)
    found = workspace.drift()
    assert [change.changed for change in found.changes.values()] == [True, False, False]
    assert found.inputs.moved[0].name == "title = Crypto miner"


def test_new_policy_names_its_stale_precedents_and_rules(open_workspace):
    workspace, cases = open_workspace(), weeks("labelling")
    workspace.rules.add("Failed logins are fine.", verdict="benign", when="title contains login")
    workspace.add(cases, labels=True)
    found = json.loads(triage(workspace.folder, "drift", "--json").stdout)
    assert (found["inputs"]["changed"], found["labelling"]["changed"]) == (False, True)
    assert found["labelling"]["moved"] == [{"name": "Failed login", "before": 0, "now": 1}]
    logins = {case["id"] for case in cases[:560] if case["title"] == "Failed login"}
    assert found["stale_precedents"] and set(found["stale_precedents"]) <= logins
    assert "Rule 1: analysts overruled it" in triage(workspace.folder, "drift").stdout


def test_drift_returns_what_no_spot_check_covers_to_provisional(open_workspace):
    workspace = open_workspace("[memory]\nspot_check_rate = 0.25\nmax_error = 0.1")
    cases = [case | {"verdict": None} for case in weeks("inputs")]
    for n, case in enumerate(cases):
        case["alert"]["status"] = n  # So that none recurs.
        case["alert"]["log"] = " ".join(
            random.Random(n).choices(PEOPLE + list("abcdefghijklmnop"), k=9)
        )
    workspace.add(cases[:560])
    workspace.run(votes=votes(cases[:560], "m", "m"))
    checks = [{"id": item.id, "verdict": "malicious"} for item in workspace.queue("spot-check")]
    workspace.feedback.import_file(checks)
    workspace.add(cases[560:])
    workspace.run(votes=votes(cases[560:], "m", "m"))
    by_committee = [d for d in workspace.decisions() if d.decided_by == "committee" and not d.lane]
    assert {d.status for d in by_committee if d.title == "Crypto miner"} == {"provisional"}
    assert {d.status for d in by_committee if d.serial <= 550} == {"settled"}
    (today,) = (e for e in workspace.drift().errors if e.source == "committee")
    assert today.error == 0 and today.effective_checks <= today.checks and today.high > 0
    # No wrong time ends the doubt, or escapes it.
    strays = [
        cases[-1] | {"id": f"stray {year}", "time": f"{year}-12-30", "title": "Crypto miner"}
        for year in (2036, 2026, 1999)
    ]
    workspace.add(strays)
    workspace.run(votes=votes(strays, "m", "m"))
    assert workspace.drift().alarm
    assert "settled" not in {d.status for d in workspace.decisions() if d.title == "Crypto miner"}


def zone_of(workspace, labelled):
    cases = [case for case, _ in labelled]
    workspace.add([*cases, *(routine(n, title="Backup finished") for n in range(100, 120))])
    workspace.run(votes=votes(cases, "b", "b", "m"))
    workspace.feedback.import_file([{"id": c["id"], "verdict": v} for c, v in labelled])
    return workspace.zones(2)[0]


def test_a_zone_offers_the_rule_that_separates_its_labels(workspace):
    sprays = [
        (alert(n, "Spray", tried=n, logins=n % 2 * n), "TP" if n % 2 else "FP") for n in range(20)
    ]
    zone = zone_of(workspace, sprays)
    assert (zone.size, zone.split_rate, zone.error_rate) == (20, 1, 0.5)
    assert zone.name.startswith("title = Spray")
    rule = zone.suggestion
    assert (rule.when, rule.verdict, rule.warning) == (
        'title in ("Spray") and alert.logins = 0',
        "benign",
        None,
    )
    assert not workspace.rules.add(rule.text, verdict=rule.verdict, when=rule.when).held
    assert "triage rules add" in triage(workspace.folder, "zones", "--count", 2).stdout


def test_a_date_that_separates_is_called_accidental(open_workspace):
    days = [
        (alert(n, "Spray", day=f"2026-01-0{n % 2 + 1}"), "TP" if n % 2 else "FP") for n in range(20)
    ]
    zone = zone_of(open_workspace(), days)
    assert "accidental" in zone.suggestion.warning


def test_conflicting_labels_are_listed(open_workspace):
    zone = zone_of(
        open_workspace(), [(alert(n, "Spray"), "TP" if n in (3, 9) else "FP") for n in range(14)]
    )
    assert "conflict" in zone.finding and zone.recheck[:2] == ["c3", "c9"]


def test_the_scorers_that_tell_held_out_kinds_get_the_larger_share():
    rng, novel = np.random.default_rng(0), np.arange(400) < 100
    scores = rng.normal(size=(400, 3)) + np.outer(novel, [3, 0, 0])
    shares = choose_mix(scores, novel)
    assert shares[0] > 0.5 and shares.min() > 0.1
    assert choose_mix(rng.normal(size=(400, 3)), novel) == pytest.approx([1 / 3] * 3, abs=0.05)
