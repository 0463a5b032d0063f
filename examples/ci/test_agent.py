"""Gates an agent with pytest. Put your own function, cases and baseline in place of these."""

import runpy
from pathlib import Path

from triage import Workspace
from triage.evaluation.gates import Gates

HERE = Path(__file__).parent
DATA = HERE.parents[1] / "data" / "alert-triage"
judge = runpy.run_path(str(HERE.parent / "agent.py"))["judge"]


def test_the_agent_is_steady_and_loses_no_attack(tmp_path):
    evaluation = Workspace(tmp_path).evaluate(
        DATA / "cases.jsonl", agent=judge, truth=DATA / "truth.csv", against=HERE / "baseline.json"
    )
    assert Gates(max_flip_rate=0.05, no_regression=True).missed(evaluation.summary) == []
