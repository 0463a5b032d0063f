"""A scripted OpenAI-compatible server on loopback, for timing. With a votes file it replays that."""

import asyncio
import json
import os
import socket
import sys
from collections import defaultdict, deque
from pathlib import Path

from aiohttp import web

LATENCY = float(os.environ.get("LATENCY", 0.02))


async def chat(request: web.Request) -> web.Response:
    await request.read()
    await asyncio.sleep(LATENCY)
    request.app["answered"].append(None)
    message = {"role": "assistant", "content": '{"rationale": "Scripted.", "verdict": "benign"}'}
    return web.json_response(
        {
            "id": "1",
            "object": "chat.completion",
            "created": 0,
            "model": "gpt-4o-mini",
            "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
            "usage": {"prompt_tokens": 500, "completion_tokens": 20, "total_tokens": 520},
        }
    )


async def replay(request: web.Request) -> web.Response:
    case_id = (await request.json())["case"]["id"]
    return web.json_response(request.app["votes"][case_id, request.match_info["model"]].popleft())


async def count(request: web.Request) -> web.Response:
    return web.json_response(len(request.app["answered"]))


if __name__ == "__main__":
    app = web.Application()
    app["answered"], app["votes"] = [], defaultdict(deque)
    for line in Path(sys.argv[1]).read_text().splitlines() if sys.argv[1:] else ():
        vote = json.loads(line)
        app["votes"][vote["id"], vote["model"]].append(vote)
    app.add_routes(
        [
            web.post("/v1/chat/completions", chat),
            web.post("/replay/{model}", replay),
            web.get("/count", count),
        ]
    )
    listener = socket.create_server(("127.0.0.1", 0), backlog=256)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(app, sock=listener, print=None)
