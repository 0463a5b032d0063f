"""Every action, with every role."""

import inspect
import io
from dataclasses import replace

import pytest

from support import alert, contents, distinct, votes
from triage import InputError, Rule, Upload
from triage.domain.console_config import ConsoleConfig
from triage.domain.errors import AccessDenied
from triage.domain.people import ROLE_SCOPES, Actor
from triage.service.guard import guarded
from triage.service.live import Live
from triage.service.rights import NEEDS, PARTS

ANALYSTS = {
    *("label", "acknowledge", "learn", "preview"),
    *(f"review.{name}" for name in ("label", "undo", "park", "unpark")),
    *("review.acknowledge", "review.unacknowledge", "review.add_reason"),
    *(f"rules.{name}" for name in ("add", "edit", "save", "retire", "test")),
}
READS = {action for action, scope in NEEDS.items() if scope == "read"}


def as_role(workspace, role, name="someone"):
    return guarded(lambda: workspace, lambda: Actor(name, ROLE_SCOPES.get(role, (role,))))


def actions_of(workspace):
    owners = {"": workspace} | {f"{part}.": getattr(workspace, part) for part in PARTS}
    return {
        prefix + name: getattr(owner, name)
        for prefix, owner in owners.items()
        for name in dir(owner)
        if not name.startswith("_") and prefix + name not in PARTS
    }


def attempt(workspace, action, member, arguments):
    """Whether the guard lets it through."""
    *part, name = action.split(".")
    try:
        found = getattr(getattr(workspace, part[0]) if part else workspace, name)
        if callable(member):
            parameters = inspect.signature(member).parameters.values()
            needed = [
                p for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD
            ]
            result = found(*(arguments.get(p.name) for p in needed))
            if inspect.isgenerator(result):
                list(result)
    except AccessDenied:
        return False
    except InputError, TypeError, AttributeError:
        pass
    return True


@pytest.fixture
def busy(open_workspace):
    """It has a split, an attack, a label by `colleague`, and an active rule and a draft."""
    workspace, cases = open_workspace(), distinct(3)
    workspace.add(cases)
    workspace.run(votes=votes(cases[:2], "b", "m") + votes(cases[2:], "m", "m"))
    workspace.label("c1", "benign", analyst="colleague")
    workspace.rules.add("Mimikatz is malicious.", verdict="malicious", when="title = mimikatz")
    workspace.rules.add("A draft.", draft=True)
    return workspace


def test_every_action_is_classified(busy):
    assert sorted(actions_of(busy).keys() ^ NEEDS.keys()) == []


@pytest.mark.parametrize("role", ["intake", "viewer", "analyst", "lead", "nobody"])
def test_each_role_may_do_exactly_its_own(busy, role):
    actions, before = actions_of(busy), contents(busy)
    expected = {"intake": {"add"}, "viewer": READS, "analyst": READS | ANALYSTS, "lead": {*actions}}
    arguments = {"id": "c0", "ids": ["c0"], "numbers": [], "rules": [], "holder": "h", "text": "x"}
    arguments |= {"lane": "disagreement", "item": busy.queue()[0], "name": "x", "limit": 5}
    let_through = set()
    for action, member in actions.items():
        own = arguments | ({"id": 2} if action.startswith("rules.") else {})
        if action == "rules.add" and role == "analyst":
            assert as_role(busy, role).rules.add("x", draft=True).changed
            let_through.add(action)
        elif attempt(as_role(busy, role), action, member, own):
            let_through.add(action)
    # Anyone may give up a claim.
    assert let_through | {"review.release"} == expected.get(role, set()) | {"review.release"}
    if role in ("viewer", "nobody"):
        assert contents(busy) == before


def test_an_action_that_nobody_has_classified_is_closed(busy):
    busy.erase = lambda: "erased"
    with pytest.raises(AccessDenied):
        as_role(busy, "analyst").erase()
    assert as_role(busy, "lead").erase() == "erased"


FINE = {"verdict": "benign", "when": "title = mimikatz"}
LEADS_ONLY = {
    "add": lambda w: w.rules.add("Mimikatz is fine.", **FINE),
    "override": lambda w: w.rules.add("Mimikatz is fine.", draft=True, override="Yes.", **FINE),
    "by edit": lambda w: w.rules.edit(2, state="active"),
    "by save": lambda w: w.rules.save([Rule("Mimikatz is fine.", **FINE)]),
    "by label": lambda w: w.label("c0", "benign", rule="Mimikatz is fine."),
    "reword": lambda w: w.rules.edit(1, when="title = nothing"),
    "to draft": lambda w: w.rules.save([replace(w.rules.get(1), state="draft", text="Other.")]),
    "retire": lambda w: w.rules.retire(1),
    "same words": lambda w: w.rules.add(
        " mimikatz is MALICIOUS", verdict="TP", when="title = mimikatz", draft=True
    ),
    "another's label": lambda w: w.review.undo([1]),
    "in a preview": lambda w: w.preview(lambda: w.rules.activate(2)),
    "list": lambda w: w.lists.import_file("vips", Upload("v.txt", io.BytesIO(b"a\n"))),
}


@pytest.mark.parametrize("deed", LEADS_ONLY)
def test_an_analyst_has_no_way_round_a_lead(busy, deed):
    before = contents(busy)
    with pytest.raises(AccessDenied, match="takes a lead"):
        LEADS_ONLY[deed](as_role(busy, "analyst"))
    assert contents(busy) == before
    LEADS_ONLY[deed](as_role(busy, "lead"))


def test_an_intake_token_imports_no_labels(busy):
    with pytest.raises(AccessDenied):
        as_role(busy, "intake").add([alert(9, verdict="benign")], labels=True)


def test_an_analyst_drafts_and_undoes_under_their_own_name(busy):
    mine = as_role(busy, "analyst", "me")
    mine.review.undo(mine.review.label(["c0"], "benign", analyst="colleague").numbers)
    mine.rules.save([Rule("Another draft.", state="draft", author="colleague")])
    mine.rules.edit(2, text="A better draft.")
    mine.rules.retire(2)
    assert [e.action for e in busy.audit(who="me")] == ["label", "undo", "rule", "rule", "rule"]


def test_a_viewer_keeps_no_case_from_analysts(busy):
    seen = as_role(busy, "viewer").review.next("disagreement", "viewer")
    assert as_role(busy, "analyst").review.next("disagreement", "analyst").ref == seen.ref


PEOPLE = """
[console]
url = "http://127.0.0.1:1"
trusted_header = "X-User"
allow = ["stays@soc", "leaves@soc"]
leads = ["*@soc"]
"""


@pytest.mark.parametrize(
    ("old", "new", "stays"),
    [
        ('"stays@soc", "leaves@soc"', "", None),
        (', "leaves@soc"]\nleads = ["*@soc"]', ']\nleads = ["*@soc"]\n[server]\ntypo = 1', "lead"),
        (', "leaves@soc"]\nleads = ["*@soc"]', "]\n[server]\ntypo = 1", "analyst"),
        (', "leaves@soc"]', "", None),
        ("allow", "alow", None),
        ("[console]", "[consol]", None),
        (PEOPLE, "", None),
    ],
)
def test_a_mistake_in_the_same_save_keeps_nobody_in(open_workspace, old, new, stays):
    live = Live(open_workspace(PEOPLE).folder)
    assert live.role_of("leaves@soc") == "lead"
    (live.folder / "triage.toml").write_text(PEOPLE.replace(old, new))
    for name in ["leaves@soc"] + ["stays@soc"] * (stays is None):
        with pytest.raises(AccessDenied):
            live.role_of(name)
    assert stays is None or live.role_of("stays@soc") == stays


def test_the_most_exact_entry_gives_the_role():
    lists = {
        "viewers": ["*", "both@soc"],
        "analysts": ["*@soc"],
        "leads": ["k@soc", "both@soc", "out@x"],
    }
    config = ConsoleConfig(url="http://a", trusted_header="X", allow=["*@soc", "*@it"], **lists)
    names = ["a@it", "a@soc", "K@SOC", "\u212a@soc", "both@soc", "out@x"]
    roles = ["viewer", "analyst", "lead", "analyst", "viewer", None]
    assert [config.role_of(name) for name in names] == roles


def test_a_method_that_was_kept_for_later_holds_no_old_rights(open_workspace):
    live = Live(open_workspace(PEOPLE).folder)
    mine = guarded(live.workspace, lambda: Actor("x", ROLE_SCOPES[live.role_of("leaves@soc")]))
    download = mine.decisions
    assert list(download()) == []
    open_workspace(PEOPLE.replace(', "leaves@soc"', ""))
    with pytest.raises(AccessDenied):
        download()


def test_an_analyst_may_undo_their_label_from_a_stale_page(open_workspace):
    (workspace := open_workspace()).add([alert(0)])
    review = as_role(workspace, "analyst").review
    review.label(["c0"], "malicious", saw=0)
    review.undo(review.label(["c0"], "benign", saw=0).numbers)
    assert workspace.decision("c0").status == "settled"
