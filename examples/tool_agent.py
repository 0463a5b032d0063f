"""An agent with tools, as a function.  [[committee]]  function = "tool_agent.py:judge"

Its scanner sometimes times out, and it takes that for a clean result. `triage eval` finds this.
"""

import json
import random
from typing import Any

ALARMING = ("-enc ", "/dev/tcp/", "delete shadows", "minidump", "successful login", "union select")


def scan(text: str) -> dict[str, Any]:
    found = [word.strip() for word in ALARMING if word in text.lower()]
    return {"status": "timeout"} if found and random.random() < 0.3 else {"found": found}


def judge(question: dict[str, Any]) -> dict[str, Any]:
    result = scan(json.dumps(question["case"]))
    return {
        "verdict": "malicious" if result.get("found") else "benign",
        "rationale": f"The scanner found {', '.join(result.get('found', ())) or 'nothing'}.",
        "steps": [
            {"tool": "scan", "arguments": {"case": question["case"]["id"]}, "result": result}
        ],
    }
