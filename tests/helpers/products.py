"""Loopback stand-ins for the products that take write-back, answering as their references say."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

TIME = "2026-03-02T09:00:00Z"


class Product(ThreadingHTTPServer):
    """`faults` are used up in turn, each by the next write: a status, or `lost` for its reply."""

    scheme, base = "Bearer", ""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.alerts, self.comments, self.calls, self.faults = {}, {}, [], []
        self.token, self.grants = "the-token", 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def config(self, more=""):
        head = f'[[write_back]]\nproduct = "{self.name}"\nurl = "{self.origin}{self.base}"\n'
        return head + ("" if "oauth" in more else 'token_env = "PRODUCT_TOKEN"\n') + f"{more}\n"

    def new(self, number):
        id = self.id_of(number)
        self.alerts[id], self.comments[id] = self.record(id, number), []
        return id

    def export(self, id):
        return json.loads(json.dumps(self.alerts[id]))

    def ours(self, id):
        return [text for text in self.comments[id] if text.startswith("Grayzone")]

    def handle_error(self, request, client_address):
        pass


class Sentinel(Product):
    name = "sentinel"
    base = "/subscriptions/s/resourceGroups/g/providers/Microsoft.OperationalInsights/workspaces/w"
    writable = ("title", "severity", "description", "owner", "labels", "status", "classification")

    def __init__(self):
        super().__init__()
        self.members, self.named = {}, set()

    def id_of(self, number):
        return f"73e01a99-5cd7-4139-a149-{number:012}"

    def record(self, id, number):
        own = {"title": f"Detection {number}", "description": f"case-{number}-", "severity": "High"}
        own |= {"status": "New", "createdTimeUtc": TIME, "incidentNumber": 3000 + number}
        own |= {"owner": {"assignedTo": "tier 1"}, "labels": [{"labelName": "kept"}]}
        return {"name": id, "etag": '"0"', "properties": own}

    def state(self, id):
        return {"New": "open", "Active": "taken", "Closed": "closed"}[
            self.alerts[id]["properties"]["status"]
        ]

    def set(self, id, state):
        now = {"open": {"status": "New"}, "taken": {"status": "Active"}}
        now["judged"] = {"status": "Closed", "classification": "FalsePositive"}
        self.alerts[id]["properties"] |= now[state]

    def page(self, path, query, items):
        start = int(query.get("$skipToken", 0))
        onward = f"{self.origin}{path}?api-version=2024-03-01&$skipToken={start + 50}"
        return 200, {"value": items[start : start + 50]} | (
            {"nextLink": onward} if items[start + 50 :] else {}
        )

    def answer(self, method, path, query, body):
        if query.get("api-version") != "2024-03-01":
            return 400, {"error": {"code": "MissingApiVersionParameter"}}
        rest = path.removeprefix(f"{self.base}/providers/Microsoft.SecurityInsights/incidents")
        _, id, part, name = [*rest.split("/"), "", "", ""][:4]
        if not id:
            number = re.search(r"incidentNumber eq (\d+)$", query.get("$filter", ""))
            found = [*self.alerts.values()]
            found = [
                a
                for a in found
                if not number or a["properties"]["incidentNumber"] == int(number[1])
            ]
            return self.page(path, query, found)
        if (incident := self.alerts.get(id)) is None:
            return 404, {"error": {"code": "NotFound"}}
        if part == "alerts":
            listed = self.members.get(id, [])
            return 200, {"value": [{"name": a, "properties": {"systemAlertId": a}} for a in listed]}
        if method == "GET":
            listed = [{"properties": {"message": text}} for text in self.comments[id]]
            return self.page(path, query, listed) if part else (200, incident)
        given = body["properties"]
        if part:
            self.comments[id] += [given["message"]] * (name not in self.named)
            self.named.add(name)
        elif body["etag"] != incident["etag"]:
            return 409, {"error": {"code": "Conflict"}}
        elif not {"title", "severity", "status"} <= given.keys() or (
            (given["status"] == "Closed") != ("classification" in given)
        ):
            return 400, {"error": {"code": "BadRequest"}}
        else:
            kept = incident["properties"].items()
            replaced = (*self.writable, "classificationComment")
            incident["properties"] = {k: v for k, v in kept if k not in replaced} | given
        incident["etag"] = f'"{len(self.calls)}"'
        incident["properties"]["lastModifiedTimeUtc"] = "2026-03-03T09:00:00Z"
        return 200, incident


class Splunk(Product):
    name = "splunk"

    def id_of(self, number):
        return f"5A1C2F3E-0000-4000-8000-00000000AAAA@@notable@@{number:032x}"

    def record(self, id, number):
        own = {"search_name": f"Detection {number}", "_time": TIME, "signature": f"case-{number}-"}
        return {"event_id": id, "urgency": "high", "status": "1", **own}

    def state(self, id):
        return {"1": "open", "2": "taken", "5": "closed"}[self.alerts[id]["status"]]

    def set(self, id, state):
        now = {"open": {"status": "1"}, "taken": {"status": "2"}}
        self.alerts[id] |= now.get(state) or {"status": "5", "disposition": "disposition:3"}
        self.comments[id].append("")

    def answer(self, method, path, query, body):
        if path == "/services/notable_update":
            if (alert := self.alerts.get(id := body["ruleUIDs"])) is None:
                return 200, {"success": False, "message": "No notable events were updated"}
            alert |= {k: body[k] for k in ("status", "disposition", "comment") if k in body}
            alert["reviewer"] = "svc-triage"
            self.comments[id].append(body["comment"])
            return 200, {"success": True, "success_count": 1, "failure_count": 0}
        if method == "GET":
            return 200, {"entry": []}
        id = re.fullmatch(r'\| `incident_review` \| search rule_id="([^"]+)" \|.*', body["search"])[
            1
        ]
        rows = [{"comment": text} for text in self.comments.get(id, [])]
        if rows and "stats" in body["search"]:
            rows = [{k: v for k, v in self.alerts[id].items() if k in ("status", "disposition")}]
        return 200, {"messages": [], "results": rows[: int(body.get("count", 100)) or None]}


class Elastic(Product):
    name, scheme = "elastic", "ApiKey"
    status = "kibana.alert.workflow_status"

    def id_of(self, number):
        return f"{number:064x}"

    def record(self, id, number):
        own = {"kibana.alert.rule.name": f"Detection {number}", "message": f"case-{number}-"}
        return {"_id": id, "_source": {"@timestamp": TIME, self.status: "open", **own}}

    def state(self, id):
        return self.alerts[id]["_source"][self.status].replace("acknowledged", "taken")

    def set(self, id, state):
        now = {"open": {self.status: "open"}, "taken": {self.status: "acknowledged"}}
        judged = {self.status: "closed", "kibana.alert.workflow_reason": "false_positive"}
        self.alerts[id]["_source"] |= now.get(state, judged)

    def answer(self, method, path, query, body):
        if path.endswith("/signals/search"):
            ids = body["query"]["ids"]["values"] if "query" in body else []
            return 200, {"hits": {"hits": [self.alerts[id] for id in ids if id in self.alerts]}}
        if path.endswith("/signals/status"):
            source = self.alerts[body["signal_ids"][0]]["_source"]
            source |= {self.status: body["status"], "kibana.alert.workflow_user": "u_triage"}
            source |= {"kibana.alert.workflow_reason": body["reason"]} if "reason" in body else {}
            return 200, {"updated": 1, "total": 1, "version_conflicts": 0, "failures": []}
        if method == "GET":
            notes = [{"note": text} for text in self.comments[query["documentIds"]]]
            return 200, {"notes": notes, "totalCount": len(notes)}
        assert method == "PATCH" and "timelineId" in body["note"]
        self.comments[body["note"]["eventId"]].append(body["note"]["note"])
        return 200, {"note": body["note"]}


class TheHive(Product):
    name = "thehive"

    def id_of(self, number):
        return f"~{4096 + number}"

    def record(self, id, number):
        own = {"title": f"Detection {number}", "description": f"case-{number}-", "severity": 3}
        return {
            "_id": id,
            "_type": "Alert",
            "date": 1772442000000,
            "status": "New",
            "stage": "New",
        } | own

    def state(self, id):
        return {"New": "open", "InProgress": "taken", "Closed": "closed"}[self.alerts[id]["stage"]]

    def set(self, id, state):
        status = {"open": "New", "taken": "InProgress", "judged": "FalsePositive"}.get(state, state)
        stage = status if status in ("New", "InProgress") else "Closed"
        self.alerts[id] |= {"status": status, "stage": stage, "_updatedAt": len(self.calls)}

    def answer(self, method, path, query, body):
        if path == "/api/v1/user/current":
            return 200, {"login": "triage"}
        if path == "/api/v1/query":
            alert, _, page = body["query"]
            listed = self.comments[alert["idOrName"]][page["from"] : page["to"]]
            return 200, [{"message": text} for text in listed]
        id, _, part = path.removeprefix("/api/v1/alert/").partition("/")
        if id not in self.alerts:
            return 404, {"type": "NotFoundError", "message": "Alert not found"}
        if part:
            self.comments[id].append(body["message"])
            return 201, body
        if method == "GET":
            return 200, self.alerts[id]
        self.set(id, body["status"])
        return 204, None


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        product, address = self.server, urlsplit(self.path)
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        is_json = "json" in self.headers.get("Content-Type", "")
        body = json.loads(raw) if is_json else dict(parse_qsl(raw))
        path = unquote(address.path)
        reads = self.command == "GET" or re.search("/(search|jobs|query|alerts|token)$", path)
        product.calls.append((self.command, path, bool(reads)))
        fault = product.faults.pop(0) if product.faults and not reads else None
        if path == "/token":
            product.grants += 1
            granted = {"access_token": product.token, "expires_in": 3599, "token_type": "Bearer"}
            known = (body["grant_type"], body["client_secret"]) == ("client_credentials", "s3cret")
            status, reply = (200, granted) if known else (401, {"error": "invalid_client"})
        elif self.headers["Authorization"] != f"{product.scheme} {product.token}":
            status, reply = 401, {"error": {"code": "ExpiredAuthenticationToken"}}
        elif product.name == "elastic" and "kbn-xsrf" not in self.headers:
            status, reply = 400, {"message": "Request must contain a kbn-xsrf header."}
        elif isinstance(fault, int):
            status, reply = fault, {"error": {"code": "Fault"}}
        else:
            status, reply = product.answer(self.command, path, dict(parse_qsl(address.query)), body)
        content = b"" if reply is None else json.dumps(reply).encode()
        self.send_response(504 if fault == "lost" else status)
        self.send_header("Content-Length", str(len(content)))
        if status == 429:
            self.send_header("Retry-After", "7")
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = respond

    def log_message(self, *_):
        pass
