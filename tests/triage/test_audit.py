import io
import json

from support import contents, distinct, triage, votes
from triage import Upload


def upload(name, text):
    return Upload(name, io.BytesIO(text.encode()))


def test_every_kind_of_act_is_listed_in_order_with_who(workspace):
    cases = distinct(4)
    workspace.add(cases)
    workspace.run(votes=votes(cases[:3], "b", "m") + votes(cases[3:], "m", "m"))
    review = workspace.review
    review.undo(
        review.label(["c0"], "benign", "Ours.\x1b[2J\x9b", analyst="a").numbers, analyst="b"
    )
    review.park(workspace.queue_item("c1"), "Which host?", analyst="c")
    review.acknowledge(["c3"], analyst="d")
    workspace.feedback.import_file(upload("f.csv", "id,verdict\nc2,malicious\n"), analyst="e")
    workspace.rules.add("Fine.", verdict="benign", when="id = c2", override="Known.", author="f")
    workspace.feedback.undo(1, analyst="g")
    workspace.lists.import_file("vips", upload("vips.txt", "x\ny\n"), author="h")
    workspace.tokens.create("soar", ["read"], author="i")
    workspace.tokens.revoke("soar", author="j")
    before = contents(workspace)
    printed = triage(workspace.folder, "audit").stdout
    entries = [json.loads(line) for line in printed.splitlines()]
    assert " ".join(f"{e['who']}:{e['action']}" for e in entries) == (
        "a:label b:undo c:park d:acknowledge e:import e:label f:rule f:override g:undo h:list "
        "i:token j:token"
    )
    assert printed.isascii() and "\x1b" not in printed and contents(workspace) == before
    assert (entries[0]["subject"], entries[7]["detail"]) == ("default:c0@1", "version 1: Known.")
    later = triage(workspace.folder, "audit", "--since", entries[8]["time"], "--action", "token")
    assert len(later.stdout.splitlines()) == 2
    assert [e.who for e in workspace.audit(newest=3)] == ["j", "i", "h"]
    assert list(workspace.audit(who="%")) == []
    assert triage(workspace.folder, "audit", "--since", "yesterday").returncode == 2


def test_a_prune_takes_nothing_out_of_it(workspace):
    for case in distinct(2):
        workspace.add([case])
        workspace.run(votes=votes([case], "m", "m"))
        workspace.acknowledge(case["id"], analyst="a")
        assert workspace.prune(0).deleted == 1
    assert [e.action for e in workspace.audit()] == ["acknowledge", "prune"] * 2
