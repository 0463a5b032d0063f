"""Cases' ids as an evaluation names them, in files that go into repositories and pull requests."""

import re
from collections import defaultdict
from collections.abc import Collection

from triage.committee.secrets import mask_text
from triage.domain.wording import one_line, some_of

# Too short for a token, or a number or UUID. Most ids are, and scanning each would be slow.
_PLAIN = re.compile(r"[\w.-]{0,15}|[\da-fA-F.-]+")


def masked_ids(ids: Collection[str]) -> list[str]:
    """A log's id may be its input. Those that come out the same are numbered."""
    shown = {
        case_id: case_id if _PLAIN.fullmatch(case_id) else mask_text(case_id) for case_id in ids
    }
    alike = defaultdict(list)
    for case_id in sorted(case_id for case_id, name in shown.items() if name != case_id):
        alike[shown[case_id]].append(case_id)
    for name, same in alike.items():
        if same[1:] or name in shown:
            shown |= {case_id: f"{name} {n}" for n, case_id in enumerate(same, 1)}
    return list(shown.values())


def named(ids: list[str], most: int = 20) -> str:
    """On one line, where a CI log would take another that began with `::` for a command."""
    return one_line(some_of(ids, most))
