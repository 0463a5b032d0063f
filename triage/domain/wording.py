"""Values as people read them, in a terminal or on a page."""

import re
from collections.abc import Sequence

# Escape sequences, and the marks that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(value: object) -> str:
    text = "" if value is None else str(value).replace("\r\n", "\n")
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def one_line(text: object) -> str:
    """For a case's text within a line of ours, where a second line could pass for our own."""
    return " ".join(str(text).split())


def some_of(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
