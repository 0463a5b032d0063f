import json

import pytest

from support import alert, decided, label_all, triage, votes
from triage import InputError

ASSETS = (
    "Our assets\nHostname;IP;Owner;Role\nDB-1;10.1.0.0/16;ann;database\nweb-9;10.2.0.9;bob;web\n"
)


def listed(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    return tmp_path / "list.csv"


@pytest.mark.parametrize(
    "text",
    [
        "user\nann\nbob\n",
        "ann\nbob\n",
        "\ufeffUser Name\r\n\r\nann\r\nbob\r\nann\r\n",
        "# Staff\nann\nbob",
        "# Exported today\n# By IT\nuser\nann\nbob\n",
        "sep=,\nuser\nann\nbob\n",
        "```\nuser\nann\nbob\n```\n",
        "- ann  # the CFO\n- bob\n",
    ],
)
def test_a_list_with_or_without_a_heading(open_workspace, tmp_path, text):
    lists = open_workspace().lists
    lists.import_file("VIPs", listed(tmp_path, text))
    assert [[*row.values()] for row in lists.rows("@vips")] == [["ann"], ["bob"]]


def test_a_title_and_its_heading_are_never_entries(open_workspace, tmp_path):
    with pytest.raises(InputError, match="'Our staff' stands above the heading 'user'"):
        open_workspace().lists.import_file("vips", listed(tmp_path, "Our staff\n\nuser\nann\n"))


def test_conditions_follow_each_version(workspace, tmp_path):
    cases = [alert(1, ip="10.1.2.3", user="Ann"), alert(2, ip="10.3.0.1", user="cy")]
    workspace.add(cases)
    workspace.run(votes=votes(cases, "b", "m"))
    with pytest.raises(InputError, match="no list @assets"):
        workspace.rules.add("Ours", verdict="benign", when="ip in @assets")
    workspace.lists.import_file("assets", listed(tmp_path, ASSETS))
    with pytest.raises(InputError, match="no column 'boss'"):
        workspace.rules.add("Ours", verdict="benign", when="user in @assets.boss")
    workspace.rules.add("Ours", verdict="benign", when="ip in @assets and user in @assets.owner")
    assert [d.decided_by for d in workspace.decisions()] == ["rule", None]
    file = listed(tmp_path, "ip,owner\n10.3.0.1,cy\n")
    shown = workspace.lists.import_file("assets", file, dry_run=True)
    assert decided(workspace)["c1"].decided_by == "rule"
    assert workspace.lists.import_file("assets", file) == shown
    assert [d.decided_by for d in workspace.decisions()] == [None, "rule"]
    assert workspace.lists.import_file("assets", file).version == 2
    assert len(workspace.lists.rows("assets", version=1)) == 2
    with pytest.raises(InputError, match="Rule 1 needs @assets"):
        workspace.lists.remove("assets")


def test_a_list_cannot_widen_a_rule_over_an_attack_unasked(open_workspace, tmp_path):
    workspace = open_workspace()
    label_all(workspace, [alert(1, ip="10.0.0.7")], "malicious")
    workspace.lists.import_file("scanners", [{"ip": "10.0.0.1"}])
    workspace.rules.add("Ours", verdict="benign", when="ip in @scanners")
    command = [workspace.folder, "lists", "import", "scanners", listed(tmp_path, "10.0.0.0/24\n")]
    assert "dismiss labelled attacks (c1)" in triage(*command).stderr
    assert triage(*command, "--override", "Moved").returncode == 0
    history = json.loads(triage(workspace.folder, "lists", "history", "scanners", "--json").stdout)
    assert [version["override"] for version in history] == [None, "Moved"]


def test_prompts_and_pages_get_only_the_rows_that_the_case_names(open_workspace, server, tmp_path):
    workspace = open_workspace(server.member(runs=1))
    workspace.lists.import_file("assets", listed(tmp_path, ASSETS))
    workspace.add([alert(1, host="db-1.corp.example", user="bob")])
    workspace.run()
    (line,) = workspace.show("c1").context
    assert "alert.host" in line and "Role: database" in line
    assert line in server.requests[0].text and "web-9" not in server.requests[0].text
