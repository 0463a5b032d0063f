"""What every page uses: the workspace, the analyst, messages between reruns, and inert text."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import wraps
from typing import Any
from urllib.parse import quote, unquote

import orjson
import streamlit as st
from jinja2 import Environment, PackageLoader, StrictUndefined
from streamlit.runtime.scriptrunner import get_script_run_ctx

from triage import Shift, TriageError, Workspace
from triage.domain.config import workspace_folder
from triage.domain.decision import grouped
from triage.domain.errors import AccessDenied
from triage.domain.fields import storable
from triage.domain.people import ROLE_SCOPES, Actor, Role, acting
from triage.domain.wording import counted, inert
from triage.service.background import Background
from triage.service.guard import guarded, record_download
from triage.service.live import Live
from triage.service.rights import require, scope_for
from triage.service.sessions import Sessions

_PAGE, _DRAWING_SECONDS = 15, 0.4
NAME_COOKIE = "grayzone_analyst"
IDENTITY = "identity"
"""In `st.user`: the address that a proxy gave, or the key of an OIDC session."""


class _Runner(Background):
    def request(self, **options: Any) -> None:
        require(_visitor()(), scope_for("run"), "Starting a run")
        super().request(**options)

    def close(self) -> None:
        require(_visitor()(), scope_for("run"), "Stopping a run")
        super().close()


class Console:
    """What all sessions share. Its jobs go on when a tab closes."""

    def __init__(self, folder: str) -> None:
        home = workspace_folder(folder)
        self.learner = Background(home, "learn", delay=_DRAWING_SECONDS)
        self.surveyor = Background(home, "survey")
        self.runner, self.sessions = _Runner(home, "run"), Sessions()
        self.live = Live(folder, background=self.learner.request)
        # How people sign in is fixed at the start, so that no edit can open the door.
        self.sign_in = self.live.workspace().config.console

    def warm_up(self) -> None:
        """Load what the first label and the first plot would wait for."""
        import pandas  # type: ignore[import-untyped]  # noqa: F401

        workspace = self.live.workspace()
        workspace.trust()
        workspace.pipeline.preload()
        for item in workspace.queue(limit=1):
            workspace.show(item.ref)
        self.learner.request()


_started: list[Console] = []


def start(folder: str) -> Console:
    _started[:] = [Console(folder)]
    return console()


def console() -> Console:
    return _started[0]


def workspace() -> Workspace:
    """As this visitor may use it, also from a download's callable, which runs later."""
    return guarded(console().live.workspace, _visitor(), _note_download)


@st.cache_resource(scope="session", on_release=Shift.leave, show_spinner=False)
def shift() -> Shift:
    mine = workspace()
    return Shift(lambda: mine)


def analyst() -> str:
    """Who acts. It raises `AccessDenied` for someone who has signed out, or is not on the list."""
    return _visitor()().name


def role() -> Role:
    scopes = _visitor()().scopes
    return next(name for name, held in ROLE_SCOPES.items() if held == scopes)


def may(what: str) -> bool:
    """For hiding a button: `what` is a role, such as "lead", or an action, such as "review.label".

    The workspace refuses by itself, whatever a page shows.
    """
    needed = next((held[-1] for name, held in ROLE_SCOPES.items() if name == what), None)
    try:
        return _visitor()().has(needed or scope_for(what))
    except AccessDenied:
        return False


def _in_a_run() -> bool:
    return get_script_run_ctx(suppress_warning=True) is not None


def _visitor() -> Callable[[], Actor]:
    """Who they are is noted now; what they may do is looked up at each call."""
    shared = console()
    if not shared.sign_in.signs_in:
        name = _local_name() if _in_a_run() else acting(None)
        return lambda: Actor(_local_name() if _in_a_run() else name, ROLE_SCOPES["lead"])
    given = str(st.user.get(IDENTITY) or "") if _in_a_run() else ""

    def look_up() -> Actor:
        name = shared.sessions.name_of(given) if shared.sign_in.oidc else storable(given)
        if not name:
            raise AccessDenied("The sign-in gave no e-mail address.")
        return Actor(name, ROLE_SCOPES[shared.live.role_of(name)])

    return look_up


def given_name() -> str:
    """What they typed, where there is no sign-in. It is empty on a first visit."""
    remembered = unquote(st.context.cookies.get(NAME_COOKIE, ""))
    return str(st.session_state.get("analyst", remembered)).strip()[:100]


def _local_name() -> str:
    return acting(given_name())


def recorded(name: str, data: str) -> Callable[[], str]:
    """For a download button whose data the page has already: it is checked and audited too."""
    visitor = _visitor()

    def download() -> str:
        record_download(console().live.workspace(), visitor(), name, {})
        return data

    return download


def _note_download(actor: Actor, action: str, arguments: dict[str, Any]) -> None:
    """Outside a page's run, only a download's callable calls the workspace."""
    if not _in_a_run():
        record_download(console().live.workspace(), actor, action, arguments)


def escaped(text: str) -> str:
    """For the team's own words, such as verdicts, in places that read Markdown."""
    return re.sub(r"([^\w\s]|_)", r"\\\1", text)


def member_names(members: Iterable[str]) -> dict[str, str]:
    """Each without its provider, unless two would then have one name."""
    short = {member: member.rpartition("/")[2] or member for member in members}
    uses = Counter(short.values())
    return {member: name if uses[name] == 1 else member for member, name in short.items()}


def action[**P](function: Callable[P, str | None]) -> Callable[P, None]:
    """A button's callback. What it says, or why it failed, is kept for the page that follows."""

    @wraps(function)
    def attempt(*arguments: P.args, **options: P.kwargs) -> None:
        st.session_state.pop("labelled", None)
        try:
            analyst()
            st.session_state["outcome"] = (True, function(*arguments, **options))
        except TriageError as error:
            st.session_state["outcome"] = (False, str(error))

    return attempt


def tabs(name: str, views: dict[str, Callable[[], None]]) -> None:
    """Only the open one is drawn."""
    drawn = st.tabs(list(views), key=f"{name} tab", on_change="rerun")
    for tab, view in zip(drawn, views.values(), strict=True):
        if tab.open:
            with tab:
                view()


def uploader_key(name: str) -> str:
    return f"{name} upload {st.session_state.get(f'{name} uploads', 0)}"


def clear_uploader(name: str) -> None:
    """Only a new key empties one."""
    st.session_state[f"{name} uploads"] = st.session_state.get(f"{name} uploads", 0) + 1


def one_page[T](items: Sequence[T], name: str) -> Sequence[T]:
    """Those on the page that is chosen, if there are too many for one."""
    if (pages := -(-len(items) // _PAGE)) < 2:
        return items
    page = st.number_input(
        f"Page, of {pages:,}", 1, pages, key=f"{name} page of {pages}", width=140
    )
    return items[(page - 1) * _PAGE : page * _PAGE]


def _visible(value: Any) -> Any:
    # A macro's output is a subclass of str, and is already escaped.
    return inert(value) if value is None or type(value) is str else value


def _time(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC" if time else ""


_templates = Environment(
    loader=PackageLoader("ui"),
    autoescape=True,
    finalize=_visible,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "time": _time,
    "counted": counted,
    "number": "{:,}".format,
    "grouped": grouped,
}
_templates.filters["json"] = lambda value: orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
_templates.filters["link"] = lambda ref: f"cases?case={quote(ref, safe='')}"
_templates.globals["dismissal"] = lambda: workspace().config.task.dismissal


def render(template: str, **values: Any) -> None:
    """All values are escaped, and `st.html` reads no Markdown."""
    body = _templates.get_template(f"{template}.html").render(**values)
    st.html(f'<div class="gz">{body}</div>')


def show_failure(error: TriageError) -> None:
    render("outcome", outcome=(False, str(error)), since=0)
