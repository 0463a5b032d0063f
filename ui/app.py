"""The console's entry point. `triage ui` starts it with safe settings.

Text from cases, models and analysts goes only into `st.text`, `st.code` and `st.json`. Every other
Streamlit element reads Markdown, and would fetch an image that an attacker named.
"""

import streamlit as st

from triage import TriageError
from ui import review, rules, shared

st.set_page_config(page_title="Grayzone", page_icon="🌗", layout="wide")
st.html("<style>[data-testid=stMainBlockContainer] {padding-top: 4.5rem}</style>")
page = st.navigation(
    [
        st.Page(review.disagreements, title="Review", icon=":material/rate_review:", default=True),
        st.Page(review.spot_checks, title="Spot checks", icon=":material/casino:"),
        st.Page(rules.rules, title="Rules", icon=":material/gavel:"),
    ],
    position="top",
)
try:
    page.run()
    shared.footer()
except TriageError as error:
    st.error("That did not work.")
    st.text(str(error))
