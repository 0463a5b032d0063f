"""Alert text on its way out: without credentials, and inert in any chat, mail or comment."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote

from triage.committee.secrets import is_masked, mask_secrets, mask_text
from triage.domain.case import headline, reference
from triage.domain.config import Config
from triage.domain.decision import Decision
from triage.store import Database
from triage.store.cases import load_cases

_LOCAL = "http://127.0.0.1:8501"
_FULL_WIDTH = 0xFEE0
# What means something in Markdown, HTML, Slack, wiki markup or a template gets its wide twin.
_LOOK_ALIKES = {ord(mark): ord(mark) + _FULL_WIDTH for mark in "@<>&[]*_~`|#\\{}$!^=+"}
_DOT_IN_A_NAME = re.compile(r"(?<=\S)[.。．｡](?=[^\W\d_])|(?<=\d)\.(?=\d+\.\d)")  # noqa: RUF001
_SCHEME = re.compile(r":(?=[^\s\d])|(?<=[^\W\d]):(?=\d)")


def defused(text: str, limit: int) -> str:
    """One line without credentials, that can mention nobody, link nowhere and format nothing.

    Services escape in their own ways, and Apprise turns some escaped mentions back into real ones.
    So the characters are replaced, which holds in all of them.
    """
    spaced = " ".join(mask_text(text)[: 4 * limit].split())
    plain = "".join(letter for letter in spaced if unicodedata.category(letter)[0] != "C")
    plain = _SCHEME.sub("(:)", _DOT_IN_A_NAME.sub("(.)", plain)).translate(_LOOK_ALIKES)
    return plain if len(plain) <= limit else f"{plain[: limit - 1]}…"


def masked(database: Database, found: Sequence[Decision]) -> list[Decision]:
    """A password in any of a case's fields is masked in its id, title and reason too."""
    with database.reading() as connection:
        cases = load_cases(connection, [decision.serial for decision in found])
    result = []
    for decision in found:
        case = cases.get(decision.serial)
        parts = {"id": decision.id, "title": decision.title, "reason": decision.reason}
        clean, _ = mask_secrets(parts | {"case": case.content if case else {}})
        # A headline may end within a credential, which is then no longer recognised.
        title = headline(clean["case"]) if case and not case.title else clean["title"]
        # Two masked ids must not pass for one alert.
        name = decision.id if clean["id"] == decision.id else f"{clean['id']} {decision.serial}"
        ref = reference(decision.source, name, decision.revision)
        result.append(replace(decision, id=name, ref=ref, title=title, reason=clean["reason"]))
    return result


def page_link(config: Config, page: str) -> str:
    return f"{(config.server.console_url or config.console.url or _LOCAL).rstrip('/')}/{page}"


def case_link(config: Config, shown: Decision) -> str | None:
    """For a decision that has been `masked`. An id with a part masked leads nowhere."""
    if is_masked(shown.id):
        return None
    # `quote` leaves these, and Markdown would read them.
    escaped = re.sub(r"[_~.-]", lambda mark: f"%{ord(mark[0]):X}", quote(shown.ref, safe=""))
    return page_link(config, f"cases?case={escaped}")
