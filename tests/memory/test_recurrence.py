import pytest

from memory.pattern import pattern_of
from memory.precedents import Precedent, Precedents
from memory.recurrence import recurrence

BASE = {"user": "ann", "host": "web1", "ip": "10.0.0.5", "status": "404", "command": "ls -l"}
BASE |= {
    "rule": "a long description that every alert of this kind has in common with all the others"
}


def pattern(title="Login", **fields):
    return pattern_of(title, list((BASE | fields).items()))


def verdict_of(case, *labelled):
    same_kind = Precedents()
    precedents = [Precedent(n, verdict, n, p) for n, (p, verdict) in enumerate(labelled)]
    for precedent in precedents:
        if precedent.pattern.kind == case.kind:
            same_kind.put(precedent)
    same_command = [p for p in precedents if case.command and p.pattern.command == case.command]
    found = recurrence(case, same_kind, same_command, "benign")
    return found and found.verdict


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ("", None),
        ("m", "malicious"),
        ("b", None),
        ("bb", "benign"),
        ("bbbbbbbbm", None),
        ("bbmm", "malicious"),
        ("mb", None),
        ("mbbbbb", None),
        ("mbbbbbb", "benign"),
        ("bb?", None),
    ],
)
def test_twins_need_more_labels_to_dismiss_and_newer_labels_win(history, expected):
    names = {"b": "benign", "m": "malicious", "?": None}
    assert verdict_of(pattern(), *((pattern(), names[letter]) for letter in history)) == expected


@pytest.mark.parametrize(
    "change",
    [
        {"user": "bob"},
        {"status": "200"},
        {"command": "ls -l; id"},
        {"ip": "10.0.0.6"},
        {"host": "dc1"},
        {"status": ""},
        {"extra": "x"},
    ],
)
def test_a_change_where_the_precedents_never_varied_is_no_recurrence(change):
    assert verdict_of(pattern(**change), *[(pattern(), "benign")] * 9) is None


def test_a_field_in_which_agreeing_precedents_vary_may_vary():
    labelled = [
        (pattern(user=user, ip=f"10.0.0.{n}"), "benign") for n, user in enumerate(["ann", "bob"])
    ]
    assert verdict_of(pattern(user="cy", ip="10.9.9.9"), *labelled) == "benign"
    assert verdict_of(pattern(user="root", ip="10.0.0.1"), *labelled) is None
    assert verdict_of(pattern(user="cy", ip="203.0.113.9"), *labelled) is None


def test_varied_harmless_commands_never_dismiss_a_new_one():
    labelled = [(pattern(command=command), "benign") for command in ("uptime", "df", "date")]
    assert verdict_of(pattern(command="mimikatz"), *labelled) is None


def test_two_patterns_of_one_kind_keep_their_own_verdicts():
    labelled = [(pattern(), "benign"), (pattern(status="200"), "malicious")] * 2
    assert verdict_of(pattern(), *labelled) == "benign"
    assert verdict_of(pattern(status="200"), *labelled) == "malicious"


def test_an_attacks_command_is_escalated_under_any_detection_until_it_is_dismissed():
    command = "reg add HKLM Software Run /v updater /d evil.exe"
    attack, wrapped = (
        (pattern("Run key", command=command), "malicious"),
        pattern("Shell", command=f"cmd /c {command}"),
    )
    assert verdict_of(wrapped, attack) == "malicious"
    assert verdict_of(wrapped, attack, (pattern("Other", command=command), "benign")) is None
    assert verdict_of(wrapped, *[(attack[0], "benign")] * 3) is None
