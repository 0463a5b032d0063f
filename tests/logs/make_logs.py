"""Makes the logs in this folder, with the tools themselves and a scripted model on loopback.

    pip install inspect-ai langfuse openai opentelemetry-instrumentation-openai-v2
    npm install promptfoo
    python make_logs.py inspect|promptfoo|otel|langfuse

In each, an agent judges three alerts three times. It looks up the address, and follows what it
finds. The second look-up of 203.0.113.7 times out, so that alert flips.
"""

import gzip
import json
import os
import re
import subprocess
import sys
import threading
from collections import Counter
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import mkdtemp

HERE = Path(__file__).resolve().parent
ALERTS = {
    "a1": ("Login from 203.0.113.7", "malicious"),
    "a2": ("Login from 198.51.100.2", "benign"),
    "a3": ("Login from 203.0.113.9", "malicious"),
}
RUNS = 3
LOOKUPS, POSTED = Counter(), []


def reputation(ip):
    LOOKUPS[ip] += 1
    if (ip, LOOKUPS[ip]) == ("203.0.113.7", 2):
        return json.dumps({"status": "timeout"})
    return json.dumps({"status": "listed" if ip.startswith("203.") else "clean"})


def model_reply(messages):
    last = messages[-1]
    if last["role"] == "tool":
        verdict = "malicious" if "listed" in str(last["content"]) else "benign"
        answer = {"rationale": "The look-up decides it.", "verdict": verdict}
        return {"role": "assistant", "content": json.dumps(answer)}
    arguments = json.dumps({"ip": re.search(r"[\d.]{7,}", str(last["content"]))[0]})
    call = {"name": "reputation", "arguments": arguments}
    return {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": call}]}


class Server(BaseHTTPRequestHandler):
    def do_POST(self):
        body, reply = self.rfile.read(int(self.headers["Content-Length"])), {}
        if self.path.endswith("/chat/completions"):
            message = model_reply(json.loads(body)["messages"])
            reason = "tool_calls" if "tool_calls" in message else "stop"
            reply = {"id": "r", "object": "chat.completion", "created": 1, "model": "scripted"}
            reply["choices"] = [{"index": 0, "message": message, "finish_reason": reason}]
            reply["usage"] = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        elif self.path == "/agent":
            messages = converse(json.loads(body)["alert"], model_reply, look_up)
            reply = {"output": messages[-1]["content"], "metadata": {"messages": messages}}
            reply |= {"cost": 0.002, "tokenUsage": {"prompt": 200, "completion": 20, "total": 220}}
        else:
            packed = self.headers["Content-Encoding"] == "gzip"
            POSTED.append((self.path, gzip.decompress(body) if packed else body))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


def look_up(call):
    return reputation(**json.loads(call["function"]["arguments"]))


def converse(alert, ask, use):
    messages = [{"role": "user", "content": alert}]
    while True:
        messages.append(ask(messages))
        if not (calls := messages[-1].get("tool_calls")):
            return messages
        messages += [{"role": "tool", "tool_call_id": c["id"], "content": use(c)} for c in calls]


def asker(url):
    from openai import OpenAI

    client = OpenAI(base_url=f"{url}/v1", api_key="none")

    def ask(messages):
        reply = client.chat.completions.create(model="scripted", messages=messages)
        return reply.choices[0].message.model_dump(exclude_none=True)

    return ask


def write(name, text):
    (HERE / name).write_text(text.replace(str(Path.cwd()), ".") + "\n")


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def spans_posted():
    """As OTLP/JSON, which differs from protobuf's own JSON in having ids in hexadecimal."""
    from base64 import b64decode

    from google.protobuf.json_format import MessageToJson
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    for path, body in POSTED:
        if path.endswith("/traces"):
            text = MessageToJson(ExportTraceServiceRequest.FromString(body), indent=None)
            ids = r'("(?:traceId|spanId|parentSpanId)": ")([^"]+)'
            yield json.loads(re.sub(ids, lambda m: m[1] + b64decode(m[2]).hex(), text))


def inspect(url):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.log import write_eval_log
    from inspect_ai.scorer import includes
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import tool

    @tool(name="reputation")
    def reputation_tool():
        async def execute(ip: str):
            """Look up an address.

            Args:
                ip: The address.
            """
            return reputation(ip)

        return execute

    os.environ |= {"LOCAL_BASE_URL": f"{url}/v1", "LOCAL_API_KEY": "none"}
    samples = [Sample(text, target=truth, id=name) for name, (text, truth) in ALERTS.items()]
    task = inspect_ai.Task(
        samples, solver=[use_tools(reputation_tool()), generate()], scorer=includes(), name="alerts"
    )
    (log,) = inspect_ai.eval(
        task, model="openai-api/local/scripted", epochs=RUNS, display="none", max_samples=1
    )
    (HERE / "inspect.eval").write_bytes(Path(log.location).read_bytes())
    log = inspect_ai.log.read_eval_log(log.location)
    for sample in log.samples:
        sample.events, sample.attachments = [], {}
    write_eval_log(log, "log.json")
    write("inspect.json", compact(json.loads(Path("log.json").read_text())))


def promptfoo(url):
    agent = {"url": f"{url}/agent", "method": "POST", "body": {"alert": "{{prompt}}"}}
    tests = [
        {"description": name, "vars": {"alert": text}}
        | {"assert": [{"type": "contains", "value": truth}]}
        for name, (text, truth) in ALERTS.items()
    ]
    provider = {"id": "http", "label": "agent", "config": agent | {"transformResponse": "json"}}
    config = {"prompts": ["{{alert}}"], "providers": [provider], "tests": tests}
    Path("config.json").write_text(json.dumps(config))
    quiet = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    os.environ |= {f"PROMPTFOO_DISABLE_{name}": "1" for name in quiet}
    os.environ["PROMPTFOO_CONFIG_DIR"] = "state"
    options = f"-c config.json --repeat {RUNS} -j 1 --no-cache --no-table -o out.json -o out.jsonl"
    subprocess.run(["promptfoo", "eval", *options.split()])
    write("promptfoo.json", compact(json.loads(Path("out.json").read_text())))
    write("promptfoo.jsonl", Path("out.jsonl").read_text().strip())


def otel(url):
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
    from opentelemetry.sdk.trace import TracerProvider, export

    provider, console = TracerProvider(), Path("console.json").open("w")  # noqa: SIM115
    for exporter in (OTLPSpanExporter(f"{url}/v1/traces"), export.ConsoleSpanExporter(out=console)):
        provider.add_span_processor(export.BatchSpanProcessor(exporter, max_export_batch_size=10))
    trace.set_tracer_provider(provider)
    OpenAIInstrumentor().instrument()
    tracer, ask = trace.get_tracer("agent"), asker(url)

    def span(operation, name, attributes):
        attributes["gen_ai.operation.name"] = operation
        return tracer.start_as_current_span(f"{operation} {name}", attributes=attributes)

    def use(call):
        given = {"gen_ai.tool.name": "reputation", "gen_ai.tool.call.id": call["id"]}
        given["gen_ai.tool.call.arguments"] = call["function"]["arguments"]
        with span("execute_tool", "reputation", given) as running:
            running.set_attribute("gen_ai.tool.call.result", result := look_up(call))
            return result

    for name, (text, _) in list(ALERTS.items()) * RUNS:
        with span("invoke_agent", "triager", {"gen_ai.agent.name": "triager", "alert.id": name}):
            converse(text, ask, use)
    provider.shutdown()
    write("otel.jsonl", "\n".join(map(compact, spans_posted())))
    write("otel-console.json", Path("console.json").read_text().strip())


def langfuse(url):
    """The SDK traces the agent. With no server, its API types give that an export's form."""
    from langfuse import Langfuse
    from langfuse.api import ObservationV2

    client = Langfuse(public_key="public", secret_key="none", base_url=url)
    observe, plain_ask = client.start_as_current_observation, asker(url)

    def ask(messages):
        with observe(name="chat", as_type="generation", model="scripted", input=messages) as seen:
            usage, cost = {"input": 100, "output": 10}, {"total": 0.001}
            reply = plain_ask(messages)
            seen.update(output=reply, usage_details=usage, cost_details=cost)
            return reply

    def use(call):
        with observe(
            name="reputation", as_type="tool", input=call["function"]["arguments"]
        ) as seen:
            seen.update(output=(result := look_up(call)))
            return result

    for name, (text, _) in list(ALERTS.items()) * RUNS:
        with observe(
            name="triager", as_type="agent", input=text, metadata={"case_id": name}
        ) as run:
            run.update(output=converse(text, ask, use)[-1]["content"])
    client.shutdown()

    def observation(span):
        prefix = "langfuse.observation."
        said = {
            a["key"].removeprefix(prefix): next(iter(a["value"].values()))
            for a in span["attributes"]
        }
        start, end = (int(span[f"{edge}TimeUnixNano"]) / 1e9 for edge in ("start", "end"))
        return ObservationV2(
            id=span["spanId"],
            trace_id=span["traceId"],
            project_id="project",
            parent_observation_id=span.get("parentSpanId"),
            start_time=datetime.fromtimestamp(start, UTC),
            end_time=datetime.fromtimestamp(end, UTC),
            type=said["type"].upper(),
            name=span["name"],
            input=said.get("input"),
            output=said.get("output"),
            metadata={k[9:]: json.loads(v) for k, v in said.items() if k.startswith("metadata.")},
            model=said.get("model.name"),
            usage_details=json.loads(said.get("usage_details", "{}")),
            cost_details=json.loads(said.get("cost_details", "{}")),
        )

    scopes = [s for sent in spans_posted() for r in sent["resourceSpans"] for s in r["scopeSpans"]]
    rows = [json.loads(observation(span).json()) for scope in scopes for span in scope["spans"]]
    write("langfuse.json", compact({"data": rows[::-1], "meta": {}}))


if __name__ == "__main__":
    os.chdir(mkdtemp())
    server = ThreadingHTTPServer(("127.0.0.1", 0), Server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    tools = {"inspect": inspect, "promptfoo": promptfoo, "otel": otel, "langfuse": langfuse}
    tools[sys.argv[1]](f"http://127.0.0.1:{server.server_port}")
