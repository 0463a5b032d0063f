"""An agent of your own, as a committee member. It needs only the standard library.

As a function: [[committee]]  function = "/path/to/agent.py:judge"
As a command:  [[committee]]  command = ["python3", "/path/to/agent.py"]
Over HTTP:     python3 agent.py 8700, and [[committee]]  url = "http://127.0.0.1:8700"

Replace `judge` with a call to your agent. This one follows the nearest precedent, and without
one looks for a few alarming words.
"""

import json
import sys
from typing import Any

ALARMING = ("-enc ", "/dev/tcp/", "delete shadows", "minidump", "successful login", "union select")


def judge(question: dict[str, Any]) -> dict[str, str]:
    """`question` has `task`, `case`, `related`, `rules` and `precedents` (nearest first)."""
    if question["precedents"]:
        nearest = question["precedents"][0]
        return {
            "rationale": f"It resembles {nearest['case']['id']}.",
            "verdict": nearest["verdict"],
        }
    verdicts, text = question["task"]["verdicts"], json.dumps(question["case"]).lower()
    if found := [word.strip() for word in ALARMING if word in text]:
        return {"rationale": f"It mentions {', '.join(found)}.", "verdict": verdicts[-1]}
    return {"rationale": "Nothing alarming stands out.", "verdict": verdicts[0]}


def serve(port: int) -> None:
    # Imported here, as a command starts anew for each vote.
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            question = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = json.dumps(judge(question)).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        serve(int(sys.argv[1]))
    else:
        print(json.dumps(judge(json.load(sys.stdin.buffer))))
