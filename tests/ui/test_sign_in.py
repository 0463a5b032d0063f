import json
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from support import TRIAGE, distinct, free_port, triage, votes


def with_a_split(workspace):
    workspace.add(distinct(2))
    workspace.run(votes=votes(distinct(2), "b", "m"))
    return workspace


def analysts(workspace):
    return [label.analyst for id in ("c0", "c1") for label in workspace.show(id).labels]


def status(port, **headers):
    try:
        return urlopen(Request(f"http://127.0.0.1:{port}/", headers=headers)).status
    except HTTPError as error:
        return error.code


def test_it_does_not_listen_beyond_loopback_without_sign_in(tmp_path, port):
    done = triage(tmp_path, "ui", "--host", "0.0.0.0", "--port", port)
    assert (done.returncode, "only with sign-in" in done.stderr) == (2, True)


def test_other_names_and_other_sites_are_turned_away(tmp_path, start, port):
    start(TRIAGE, "--workspace", tmp_path / "w", "ui", port=port)
    assert status(port) == 200
    assert status(port, Host="elsewhere.example") == 403
    assert status(port, Origin="http://elsewhere.example") == 403


def test_oidc_admits_only_those_on_the_list(
    open_workspace, start, console, visit, port, monkeypatch
):
    people = {"analyst@soc.example": True, "guest@other.example": True, "new@soc.example": False}
    claims = [{"sub": name, "email": name, "email_verified": ok} for name, ok in people.items()]
    options = [part for claim in claims for part in ("--user-claims", json.dumps(claim))]
    start(
        Path(sys.executable).with_name("oidc-provider-mock"), *options, port=(issuer := free_port())
    )
    monkeypatch.setenv("TRIAGE_OIDC_SECRET", "not-a-real-secret")
    workspace = with_a_split(
        open_workspace(f"""
        [console]
        url = "http://127.0.0.1:{port}"
        allow = ["*@soc.example"]
        oidc.metadata_url = "http://127.0.0.1:{issuer}/.well-known/openid-configuration"
        oidc.client_id = "grayzone"
        """)
    )

    def sign_in(page, name):
        expect(page.get_by_role("button", name="Sign in")).to_be_visible()
        assert "Detection" not in page.content()
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("button", name=name).click()
        return page

    expect(
        sign_in(console(workspace), "guest@other.example").get_by_text("is not on")
    ).to_be_visible()
    expect(sign_in(visit(), "new@soc.example").get_by_text("not verified")).to_be_visible()
    page = sign_in(visit(), "analyst@soc.example")
    page.get_by_role("button", name="Benign").click()
    expect(page.locator(".outcome")).to_contain_text("Labelled c")
    assert analysts(workspace) == ["analyst@soc.example"]


@pytest.mark.parametrize("proxy", ["127.0.0.1", "192.0.2.1"])
def test_a_header_counts_only_from_the_proxy(open_workspace, start, visit, port, proxy):
    config = f"""
        [console]
        url = "http://127.0.0.1:{port}"
        allow = ["analyst@soc.example"]
        trusted_header = "X-Forwarded-Email"
        proxies = ["{proxy}"]
        """
    workspace = with_a_split(open_workspace(config))
    start(TRIAGE, "--workspace", workspace.folder, "ui", port=port)
    headers = {"X-Forwarded-Email": "analyst@soc.example", "X-Forwarded-For": proxy}
    if proxy != "127.0.0.1":
        assert status(port, **headers) == 403
        return
    expect(visit().get_by_text("gave no e-mail address")).to_be_visible()
    page = visit(extra_http_headers=headers)
    page.get_by_role("button", name="Benign").click()
    expect(page.locator(".outcome")).to_contain_text("Labelled c")
    open_workspace(config.replace("analyst@", "lead@"))
    page.keyboard.press("b")
    expect(page.get_by_text("is not on").first).to_be_visible()
    assert analysts(workspace) == ["analyst@soc.example"]
