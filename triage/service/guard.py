"""A workspace as one person or token may use it. Pages and endpoints get no other."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import partial, reduce
from typing import Any, cast

from triage.admin.audit import record
from triage.domain.people import Actor
from triage.service.rights import PARTS, authorise, require, scope_for
from triage.store.shown import hand_out, note_escalations_shown
from triage.workspace import Workspace

_SHOW_ESCALATIONS = ("review.escalations", "review.escalated")


def guarded(
    workspace: Callable[[], Workspace],
    actor: Callable[[], Actor],
    on_call: Callable[[Actor, str, dict[str, Any]], None] | None = None,
) -> Workspace:
    """Both are asked at each call, so a method that is kept for later holds no old rights."""
    return cast(Workspace, _Guard(workspace, actor, on_call, ""))


def record_download(
    workspace: Workspace, actor: Actor, what: str, arguments: dict[str, Any]
) -> None:
    """Before the data is read: what cannot be recorded is not handed out."""
    given = [vars(v) if is_dataclass(v) else {name: v} for name, v in arguments.items()]
    detail = ", ".join(f"{name}={v}" for part in given for name, v in part.items() if v)
    with workspace.database.writing() as connection:
        record(connection, actor.recorded_as, "download", what, detail[:1000])


class _Guard:
    def __init__(
        self,
        workspace: Callable[[], Workspace],
        actor: Callable[[], Actor],
        on_call: Callable[[Actor, str, dict[str, Any]], None] | None,
        prefix: str,
    ) -> None:
        self._workspace, self._actor, self._on_call = workspace, actor, on_call
        self._prefix = prefix

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if (action := self._prefix + name) in PARTS:
            return _Guard(self._workspace, self._actor, self._on_call, f"{action}.")
        if callable(found := _member(self._workspace(), action)):
            return partial(self._call, action)
        require(self._actor(), scope_for(action))
        return found

    def _call(self, action: str, /, *arguments: Any, **options: Any) -> Any:
        workspace = self._workspace()
        method = _member(workspace, action)
        if action == "review.release":
            # The claim of someone who has lost access must still go back to the others.
            return method(*arguments, **options)
        actor, given = self._actor(), inspect.signature(method).bind(*arguments, **options)
        given.apply_defaults()
        authorise(actor, workspace, action, given.arguments)
        if self._on_call:
            self._on_call(actor, action, given.arguments)
        result = method(*given.args, **given.kwargs)
        if action in _SHOW_ESCALATIONS:
            note_escalations_shown(workspace.database, actor.recorded_as)
        elif action == "decision":
            (result,) = hand_out(workspace.database, [result], workspace.config.task.dismissal)
        elif action in ("decisions", "changes"):
            result = hand_out(workspace.database, result, workspace.config.task.dismissal)
        if "holder" in given.arguments and not actor.has("review"):
            # A viewer cannot judge a case, and so keeps none from those who can.
            workspace.review.release(given.arguments["holder"])
        return result


def _member(workspace: Workspace, action: str) -> Any:
    return reduce(getattr, action.split("."), workspace)
