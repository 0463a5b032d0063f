"""The parts of a case's page. All text here is hostile, so all of it is shown inert."""

from collections import Counter

import streamlit as st

from triage import Explanation, QueueItem, Vote
from ui.shared import escaped, workspace

_MAX_FIELDS, _MAX_VALUE_CHARS = 80, 600


def heading(item: QueueItem) -> None:
    st.html(
        "<style>.st-key-title [data-testid=stText] * {font-size: 1.4rem; font-weight: 600}</style>"
    )
    with st.container(key="title"):
        st.text(item.title)
    facts = [item.id, f"{item.time:%Y-%m-%d %H:%M} UTC" if item.time else ""]
    if item.cases > 1:
        facts.append(f"stands for {item.cases:,} cases that differ only in noise")
    st.text(f"{' · '.join(filter(None, facts))}\n{item.reason}")


def case(found: Explanation) -> None:
    lines = [
        f"{path}: {value[:_MAX_VALUE_CHARS]}{'…' if value[_MAX_VALUE_CHARS:] else ''}"
        for path, value in _merged(found)[:_MAX_FIELDS]
    ]
    if (more := len(_merged(found)) - _MAX_FIELDS) > 0:
        lines.append(f"… and {more} more fields, in the whole record below")
    st.code("\n".join(lines), language=None, wrap_lines=True)
    if found.related:
        st.markdown("**Related alerts**")
        st.text("\n".join(found.related))
    for label in found.labels:
        st.text(f"{label.analyst} labelled it {label.verdict}. {label.reason}")
    with st.expander("The whole record"):
        st.json(found.original or found.content)


def _merged(found: Explanation) -> list[tuple[str, str]]:
    values: dict[str, list[str]] = {}
    for path, value in dict.fromkeys(found.fields):
        values.setdefault(path, []).append(value)
    return [(path, ", ".join(items)) for path, items in values.items()]


def _badge(verdict: str | None, note: str = "") -> None:
    dismissal = workspace().config.task.dismissal
    color = "gray" if verdict is None else "blue" if verdict == dismissal else "red"
    st.markdown(f":{color}-badge[{escaped(verdict or 'failed')}{note}]", width=110)


def votes(found: Explanation) -> None:
    for number, title in ((1, "Votes"), (2, "Second round, with precedents")):
        if cast := [vote for vote in found.votes if vote.round == number]:
            st.markdown(f"**{title}**")
            counts = Counter(vote.verdict for vote in cast)
            with st.container(border=True, gap="small"):
                # The minority first: it is the likeliest to have seen something.
                for vote in sorted(
                    cast, key=lambda vote: (counts[vote.verdict], vote.verdict or "")
                ):
                    _vote(vote)


def _vote(vote: Vote) -> None:
    said = f"{vote.error}. {vote.rationale}" if vote.error else vote.rationale
    note = " (saw a shortened case)" if vote.shortened else ""
    with st.container(horizontal=True, wrap=False):
        _badge(vote.verdict)
        st.text(f"{vote.member}, run {vote.run}{note}\n{said}", width="stretch")


def precedents(found: Explanation) -> None:
    if found.decision.lane == "spot-check":
        st.info("The machine's verdict, its votes and the precedents stay hidden: judge it blind.")
        return
    st.markdown("**Precedents**")
    if not found.precedents:
        st.caption("No labelled case is near this one. Your label will be the first.")
    for precedent in found.precedents:
        alike = "repeated" if precedent.similarity is None else f"{precedent.similarity:.0%} alike"
        with st.container(horizontal=True, wrap=False):
            _badge(precedent.label.verdict)
            with st.container(gap=None):
                st.text(
                    f"{precedent.title} ({precedent.id}, {alike})\n{precedent.label.reason}".strip()
                )
                with st.expander("Its fields", type="compact"):
                    st.json(precedent.content)


def rules(found: Explanation) -> None:
    if found.matching_rules:
        st.markdown("**Rules that match**")
        st.text(
            "\n".join(
                f"{r.id}. {r.text} ({r.verdict or 'no verdict'})" for r in found.matching_rules
            )
        )
    if found.rules_left_out:
        st.caption(f"Left out of the prompt for lack of room: {len(found.rules_left_out)} rules.")
    if found.rules:
        st.markdown("**Rules in the prompt**")
        st.text("\n".join(f"{rule.id}. {rule.text}" for rule in found.rules))
