import email
import email.policy
import json
import socketserver
import threading
import time
from urllib.parse import urlsplit

import pytest
import requests
from sending import HOSTILE, LIVE_MARKUP, Clock, sending

from support import Raw, alert, distinct, triage, votes
from triage import InputError
from triage.service.delivery.http import DeliveryFailed
from triage.service.upkeep import learn_when_rested


@pytest.fixture
def clock(monkeypatch, server):
    server.reply = lambda request: Raw(200, {})
    return Clock(monkeypatch)


def notify(server, more=""):
    return f'[[notify]]\nurl = "json://127.0.0.1:{server.server_port}/"\n{more}\n'


def titles(server):
    return [
        r.body["title"].removeprefix("Grayzone: ") for r in server.requests if "title" in r.body
    ]


def attack(workspace, cases):
    workspace.add(cases)
    workspace.run(votes=votes(cases, "m", "m"))


def test_an_escalation_is_told_once_with_its_link(any_database, open_workspace, server, clock):
    workspace = open_workspace(notify(server, '[server]\nconsole_url = "https://gz.example/soc"'))
    attack(workspace, [alert(1, "Login as root with hunter2hunter2", password="hunter2hunter2")])
    with sending(workspace, clock) as wait:
        wait(2)
        workspace.label("c1", "malicious")
        wait(60)
    with sending(workspace, clock) as wait:
        wait(60)
    (message,) = (request.body["message"] for request in server.requests)
    assert message.startswith("https://gz.example/soc/cases?case=") and "Login as root" in message
    assert "hunter2" not in message


def test_it_is_told_again_after_a_dismissal_and_not_once_acknowledged(
    open_workspace, server, clock
):
    workspace = open_workspace(notify(server))
    attack(workspace, distinct(2))
    with sending(workspace, clock) as wait:
        wait()
        workspace.acknowledge("c1")
        wait(3)
        done = workspace.review.label(["c0"], "benign")
        wait(3)
        workspace.review.undo(done.numbers)
        wait(4)
    assert titles(server) == ["1 new escalation"] * 2


def test_a_flood_is_one_message_which_names_the_odd_one_out(open_workspace, server, clock):
    workspace = open_workspace(notify(server))
    flood = [alert(n, "Password spray", user=f"u{n}") for n in range(80)]
    attack(workspace, [*flood, alert(80, "Mimikatz")])
    with sending(workspace, clock) as wait:
        wait(3)
    (request,) = server.requests
    link, rare, many = request.body["message"].splitlines()
    assert (titles(server), link) == (["81 new escalations"], "http://127.0.0.1:8501/escalations")
    assert (rare, many) == ("1 case, malicious: Mimikatz", "80 cases, malicious: Password spray")


def test_a_trickle_is_summed_up_but_another_attack_is_not_held(open_workspace, server, clock):
    workspace = open_workspace(notify(server))
    with sending(workspace, clock) as wait:
        for n in range(6):
            attack(workspace, [alert(n, "Password spray", user=f"u{n}")])
            wait(10)
        assert len(server.requests) == 3
        attack(workspace, [alert(6, "Mimikatz")])
        wait(2)
        attack(workspace, [alert(7, "Password spray", user="last")])
        wait(2)
        assert titles(server)[3:] == ["4 new escalations"]
        wait(300)
    assert len(server.requests) == 5


def test_a_flood_of_many_kinds_is_summed_up_after_its_first(
    open_workspace, server, clock, monkeypatch
):
    workspace = open_workspace(notify(server))
    # The time that the test itself takes must not count as a pause.
    start = time.time()
    monkeypatch.setattr(time, "time", lambda: start + clock.ahead)
    cases = distinct(15)
    with sending(workspace, clock) as wait:
        for case in cases[:12]:
            attack(workspace, [case])
            wait(1.5)
        wait(2.5)
        assert titles(server) == ["1 new escalation", "11 new escalations"]
        attack(workspace, cases[12:13])
        wait(4)
        assert titles(server)[2:] == ["1 new escalation"]
        attack(workspace, cases[13:14])
        wait(1.5)
        attack(workspace, [cases[14] | {"severity": "critical"}])
        wait(1.5)
    assert titles(server)[3:] == ["2 new escalations"]


@pytest.mark.parametrize(
    "case",
    [
        {"id": "login?password=Zx81kQ0pLm55", "title": "Login"},
        {"id": "try-Zx81kQ0pLm55", "title": "Login", "password": "Zx81kQ0pLm55"},
        {"id": "cut", "text": f"{'a ' * 46}Zx81kQ0pLm55", "password": "Zx81kQ0pLm55"},
    ],
)
def test_no_id_link_or_headline_carries_a_credential(open_workspace, server, case):
    webhook = f'[[webhook]]\nurl = "{server.url}"\nsecret_env = "UNSET"'
    workspace = open_workspace(notify(server, webhook))
    attack(workspace, [case])
    sent = triage(workspace.folder, "destinations", "send", "--dry-run").stdout
    assert (len(sent.splitlines()), "Zx81" in sent) == (2, False)
    asked = []
    workspace.evaluate([case], agent=lambda question: asked.append(question) or "benign", runs=1)
    assert asked and "Zx81" not in str(asked)


def test_a_filter_lets_through_what_has_no_severity(open_workspace, server, clock):
    workspace = open_workspace(notify(server, 'min_severity = "high"\nevents = ["escalation"]'))
    low, high, unknown = distinct(3)
    attack(workspace, [low | {"severity": "low"}, high | {"severity": "critical"}, unknown])
    with sending(workspace, clock) as wait:
        wait(3)
    assert titles(server) == ["2 new escalations"] and "Detection 0" not in str(server.requests)


def test_a_long_or_old_queue_is_told_once_and_again_when_it_doubles(open_workspace, server, clock):
    workspace = open_workspace(notify(server, "max_queue = 2\nevents = ['queue']"))

    def split(cases):
        workspace.add(cases)
        workspace.run(votes=votes(cases, "b", "m"))
        wait(6)

    with sending(workspace, clock) as wait:
        cases = distinct(9)
        for part in (cases[:2], cases[2:3], [], cases[3:6]):
            split(part) if part else wait(6)
        workspace.review.label([case["id"] for case in cases[:6]], "benign")
        wait(6)
        split(cases[6:])
        assert titles(server) == [f"The queue has {n} cases" for n in (3, 6, 3)]
        wait(25 * 3600)
    assert titles(server)[-1] == "A case has waited 25.0 hours"


def test_a_failing_member_is_named(open_workspace, server, clock):
    server.reply = lambda request: Raw(200 if request.path == "/" else 401, {})
    workspace = open_workspace(notify(server) + server.member(name="first"))
    workspace.add(distinct(2))
    workspace.run()
    with sending(workspace, clock) as wait:
        wait(6)
        wait(6)
    assert titles(server) == ["A member is failing"]
    assert "\nfirst: " in server.requests[-1].body["message"]


def test_trust_won_and_lost_is_told(open_workspace, server, clock):
    memory = "[memory]\nspot_check_rate = 1\nspot_checks_per_day = 99\nmax_error = 0.5"
    workspace = open_workspace(notify(server, f"events = ['trust']\n{memory}"))
    attack(workspace, distinct(6))
    with sending(workspace, clock) as wait:
        done = workspace.review.label([f"c{n}" for n in range(6)], "malicious")
        wait(6)
        workspace.review.undo(done.numbers)
        wait(6)
    assert titles(server) == ["Trust was won", "Trust was lost"]
    assert "committee malicious" in server.requests[0].body["message"]


def test_drift_is_told_though_nothing_is_trusted(open_workspace, server, clock):
    workspace = open_workspace(notify(server, "events = ['drift']"))
    old = [alert(n, minutes=60 * n, user=f"u{n % 7}") for n in range(500)]
    new = [alert(n, "Cloud key made", 60 * n, service=f"iam{n % 5}") for n in range(500, 670)]
    workspace.add(old + new)
    learn_when_rested(workspace)
    with sending(workspace, clock) as wait:
        wait(6)
    assert titles(server) == ["Drift"] and "Inputs: changed" in server.requests[0].body["message"]


def test_a_failure_keeps_the_message_and_hides_the_address(open_workspace, server, clock):
    workspace = open_workspace(notify(server).replace('/"', '/a-secret-path"'))
    attack(workspace, distinct(1))
    server.reply = lambda request: Raw(500, {})
    done = triage(workspace.folder, "destinations", "send")
    assert (done.returncode, "HTTP 500" in done.stderr, "secret" in done.stderr) == (1, True, False)
    with sending(workspace, clock) as wait:
        with pytest.raises(DeliveryFailed):
            wait(3)
        server.reply = lambda request: Raw(200, {})
        wait()
    assert titles(server) == ["1 new escalation"] * 3 and workspace.health().problems == []


def test_an_unknown_address_is_refused_without_being_shown(open_workspace, clock):
    workspace = open_workspace('[[notify]]\nurl = "nowhere://a-secret"')
    with (
        pytest.raises(InputError, match="notify: `url` must hold") as error,
        sending(workspace, clock),
    ):
        pass
    assert "a-secret" not in str(error.value)


@pytest.mark.parametrize(
    "url",
    [
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ?blocks=yes",
        "workflows://teams.example:443/a1b2c3/signature",
        "pagerduty://integration@apikey",
        f"discord://{'1' * 24}/{'t' * 64}",
        "mmost://chat.example/3ccdd113474722377935511fc85d3dd4",
    ],
    ids=lambda url: url[:5],
)
def test_alert_text_is_inert_in_each_format(open_workspace, server, clock, monkeypatch, url):
    send = requests.Session.send

    def to_loopback(session, request, **options):
        request.url = server.url + (urlsplit(request.url).path or "/")
        reply = send(session, request, **options | {"proxies": {}})
        reply._content = b"ok"
        return reply

    monkeypatch.setattr(requests.Session, "send", to_loopback)
    workspace = open_workspace(f'[[notify]]\nurl = "{url}"')
    with sending(workspace, clock) as wait:
        for part in (HOSTILE[:60], HOSTILE[55:125], HOSTILE[120:]):
            attack(workspace, [{"id": part, "title": part, "marker": len(server.requests)}])
            wait(4)
    sent = json.dumps([request.body for request in server.requests], ensure_ascii=False)
    sent = sent.replace("Grayzone](http://127", "http://127")
    assert [part for part in (*LIVE_MARKUP, "github") if part in sent] == []
    assert len(server.requests) == 3 and "http://127.0.0.1:8501/cases?case=" in sent


class Mailbox(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.mails.append(b"".join(iter(self.rfile.readline, b".\r\n")))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


def test_alert_text_is_inert_in_mail(open_workspace, clock):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Mailbox) as smtp:
        smtp.mails = []
        threading.Thread(target=smtp.serve_forever, daemon=True).start()
        place = f"127.0.0.1:{smtp.server_address[1]}?from=gz@example.com&to=soc@example.com"
        workspace = open_workspace(f'[[notify]]\nurl = "mailto://{place}"')
        attack(workspace, [{"id": HOSTILE[100:], "title": HOSTILE}])
        with sending(workspace, clock) as wait:
            wait(3)
        smtp.shutdown()
    mail = email.message_from_bytes(smtp.mails[0], policy=email.policy.default)
    text = mail.get_body().get_content()
    assert (mail["Subject"], mail["Bcc"]) == ("Grayzone: 1 new escalation", None)
    assert [part for part in LIVE_MARKUP if part in text] == [] and "channel" in text
