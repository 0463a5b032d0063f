"""For lists that keep up with the workspace, in a fragment that reruns as often as the header."""

from collections.abc import Callable, Hashable
from typing import cast

import streamlit as st

from ui.shared import workspace

REFRESH_SECONDS = 3


def latest[T](load: Callable[[], T], name: str, *arguments: Hashable) -> T:
    """It is loaded again only if the workspace or the `arguments` have changed."""
    state, now = st.session_state, (workspace().review.version(), arguments)
    if state.get(f"latest {name}", [None])[0] != now:
        state[f"latest {name}"] = (now, load())
    return cast(T, state[f"latest {name}"][1])
