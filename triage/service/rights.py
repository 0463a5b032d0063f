"""What each action of a workspace takes. The console and the API both ask here, and only here."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sqlalchemy import select

from triage.domain.errors import AccessDenied
from triage.domain.people import Actor, Scope
from triage.domain.rule import Rule
from triage.store import among
from triage.store.tables import labels
from triage.workspace import Workspace

PARTS = ("review", "rules", "feedback", "lists", "tokens")
"""The attributes of a workspace that have actions of their own."""

_ACTIONS: dict[Scope, str] = {
    "intake": "add",
    "read": """
        folder config config_notice escalations queue show prompt decision decisions changes
        totals health overview brief trust novelty zones evaluations compare_evaluations
        review.next review.keep review.release review.members review.search review.decided_since
        audit destinations queue_item review.escalations review.escalated
        review.acknowledgements review.analysts review.every_match review.latest_votes
        review.matches review.story review.version review.work_of
        rules.get rules.list rules.history rules.export rules.propose rules.all_fit_a_prompt
        lists.list lists.history lists.rows feedback.history
    """,
    "review": """
        label acknowledge learn preview
        review.label review.undo review.park review.unpark review.acknowledge review.unacknowledge
        review.add_reason rules.add rules.edit rules.save rules.retire rules.test
    """,
    "lead": """
        store recall run drift evaluate estimate_evaluation backup prune close pipeline database
        sync_base_rules rules.activate rules.import_file feedback.import_file feedback.undo
        lists.import_file lists.remove tokens.create tokens.find tokens.revoke tokens.list
    """,
}
NEEDS = {action: scope for scope, actions in _ACTIONS.items() for action in actions.split()}
_WHO = {
    "intake": "a lead, or a token with the scope intake",
    "read": "a viewer, or a token with the scope read",
    "review": "an analyst, or a token with the scope review",
    "lead": "a lead, or a token with the role lead",
}
Arguments = dict[str, Any]


def scope_for(action: str) -> Scope:
    """An action that is not listed is closed to all but leads."""
    return NEEDS.get(action, "lead")


def require(actor: Actor, scope: Scope, what: str = "That") -> None:
    if not actor.has(scope):
        raise AccessDenied(f"{what} takes {_WHO[scope]}.")


def authorise(actor: Actor, workspace: Workspace, action: str, arguments: Arguments) -> None:
    """Raises `AccessDenied`, or makes the `arguments` say who really acts."""
    require(actor, scope := scope_for(action))
    if not actor.has("lead") and (limit := _LIMITS.get(action)):
        limit(actor, workspace, arguments)
    if scope in ("review", "lead"):
        for name in arguments.keys() & {"analyst", "author"}:
            arguments[name] = actor.recorded_as
    if action == "rules.save":
        arguments["rules"] = [replace(r, author=actor.recorded_as) for r in arguments["rules"]]


def _only_a_draft(actor: Actor, workspace: Workspace, rule: Rule) -> Rule:
    """Returns it tied to the version that was checked, in case a lead activates it meanwhile."""
    if rule.override:
        require(actor, "lead", "An override")
    if rule.state == "active":
        require(actor, "lead", "Save it as a draft: activating a rule")
    meaning = rule.checked(workspace.config.task).meaning
    for known in workspace.rules.list():
        # A new rule that says the same as a known one is saved as a change to that one.
        if known.state == "active" and (known.id == rule.id or known.stored.meaning == meaning):
            require(actor, "lead", f"Rule {known.id} is active, and changing it")
        if known.id == rule.id:
            rule = replace(rule, version=rule.version or known.version)
    return rule


def _adding_a_rule(actor: Actor, workspace: Workspace, given: Arguments) -> None:
    parts = {name: given[name] for name in ("text", "verdict", "when", "override", "always_ask")}
    _only_a_draft(actor, workspace, Rule(**parts, state="draft" if given["draft"] else "active"))


def _editing_a_rule(actor: Actor, workspace: Workspace, given: Arguments) -> None:
    changes = given["changes"]
    wanted = replace(replace(workspace.rules.get(given["id"]), override=None), **changes)
    changes["version"] = _only_a_draft(actor, workspace, wanted).version


def _retiring_a_rule(actor: Actor, workspace: Workspace, given: Arguments) -> None:
    old = workspace.rules.get(given["id"])
    wanted = replace(old, state="retired", override=None, version=given["version"])
    given["version"] = _only_a_draft(actor, workspace, wanted).version


def _saving_rules(actor: Actor, workspace: Workspace, given: Arguments) -> None:
    given["rules"] = [_only_a_draft(actor, workspace, rule) for rule in given["rules"]]


def _labelling(actor: Actor, _: Workspace, given: Arguments) -> None:
    if given["rule"].strip():
        require(actor, "lead", "Activating a rule")


def _undoing(actor: Actor, workspace: Workspace, given: Arguments) -> None:
    query = select(*labels.c["analyst", "origin"]).where(among(labels.c.pk, given["numbers"]))
    with workspace.database.reading() as connection:
        found = connection.execute(query).all()
    if any(origin or not actor.is_recorded_as(analyst) for analyst, origin in found):
        require(actor, "lead", "Undoing a colleague's label, or an imported one,")


def _adding_cases(actor: Actor, _: Workspace, given: Arguments) -> None:
    if given["labels"]:
        require(actor, "lead", "Importing labels")


_LIMITS: dict[str, Callable[[Actor, Workspace, Arguments], None]] = {
    "add": _adding_cases,
    "label": _labelling,
    "review.undo": _undoing,
    "rules.add": _adding_a_rule,
    "rules.edit": _editing_a_rule,
    "rules.retire": _retiring_a_rule,
    "rules.save": _saving_rules,
}
"""Actions that take a lead for some arguments."""
