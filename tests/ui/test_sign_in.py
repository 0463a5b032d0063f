import json
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from support import TRIAGE, distinct, free_port, quick_triage, triage, votes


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


@pytest.fixture
def by_oidc(open_workspace, start, port, monkeypatch):
    """Starts a provider that knows four people, and gives a workspace that signs in by it."""
    people = {"analyst@soc.example": True, "guest@other.example": True, "new@soc.example": False}
    claims = [{"sub": name, "email": name, "email_verified": ok} for name, ok in people.items()]
    claims.append({"sub": "unproven@soc.example", "email": "unproven@soc.example"})
    options = [part for claim in claims for part in ("--user-claims", json.dumps(claim))]
    monkeypatch.setenv("TRIAGE_OIDC_SECRET", "not-a-real-secret")

    def make(more="", provider=True):
        issuer = free_port()
        if provider:
            start(Path(sys.executable).with_name("oidc-provider-mock"), *options, port=issuer)
        config = f"""
        [console]
        url = "http://127.0.0.1:{port}"
        allow = ["*@soc.example"]
        oidc.metadata_url = "http://127.0.0.1:{issuer}/.well-known/openid-configuration"
        oidc.client_id = "grayzone"
        """
        return with_a_split(open_workspace(config + more))

    return make


def sign_in(page, name):
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
    assert "Detection" not in page.content()
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name=name).click()
    return page


def test_oidc_admits_only_verified_people_on_the_list(by_oidc, console, visit):
    page = sign_in(console(workspace := by_oidc()), "guest@other.example")
    expect(page.get_by_text("is not on")).to_be_visible()
    for name in ("new@soc.example", "unproven@soc.example"):
        expect(sign_in(visit(), name).get_by_text("not verified")).to_be_visible()
    page = sign_in(visit("cases?case=default%3Ac1%401"), "Deny")
    expect(page.get_by_role("alert")).to_contain_text("refused the sign-in (access_denied")
    # The link has lasted through the refusal too.
    sign_in(page, "analyst@soc.example").get_by_role("button", name="Benign").click()
    expect(page.locator(".outcome")).to_contain_text("Labelled c1")
    assert analysts(workspace) == ["analyst@soc.example"]


def test_another_claim_names_people_and_signing_out_ends_every_tab(by_oidc, console, browser, port):
    console(workspace := by_oidc('oidc.identity_claim = "sub"'))
    context = browser.new_context()
    first, second = context.new_page(), context.new_page()
    first.goto(f"http://127.0.0.1:{port}/auth/login?link=//127.0.0.1:1/")
    first.get_by_role("button", name="unproven@soc.example").click()
    second.goto(f"http://127.0.0.1:{port}/cases?case=c1")
    expect(second.get_by_role("button", name="Benign")).to_be_visible()
    cookies = "; ".join(f"{c['name']}={c['value']}" for c in context.cookies())
    assert first.url == f"http://127.0.0.1:{port}/"
    first.get_by_role("button", name="You").click()
    first.get_by_role("button", name="Sign out").click()
    first.wait_for_url("**/oauth2/end_session*")
    second.keyboard.press("b")
    expect(second.get_by_text("You are signed out").first).to_be_visible()
    expect(second.get_by_text("Detection 1")).to_have_count(0)
    assert analysts(workspace) == []
    again = urlopen(Request(f"http://127.0.0.1:{port}/", headers={"Cookie": cookies})).read()
    assert b"Sign in</button>" in again
    context.close()


def test_a_provider_that_is_down_is_named(by_oidc, console):
    page = console(by_oidc(provider=False))
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("provider at 127.0.0.1 gave no usable answer")


def test_roles_hold_in_the_pages_and_in_downloads(open_workspace, start, visit, port):
    config = f"""
        [console]
        url = "http://127.0.0.1:{port}"
        allow = ["*@soc.example"]
        viewers = ["viewer@soc.example"]
        trusted_header = "X-Forwarded-Email"
        """
    workspace = with_a_split(open_workspace(config))
    workspace.label("c0", "benign", "![x](http://evil.example/x.png) <b>Ours</b>", analyst="a")
    start(quick_triage(), "--workspace", workspace.folder, "ui", port=port)
    page = visit("cases?case=c1", extra_http_headers={"X-Forwarded-Email": "viewer@soc.example"})
    expect(page.get_by_text("Detection 1").first).to_be_visible()
    page.keyboard.press("b")
    page.get_by_role("link", name="Audit").click()
    expect(page.get_by_text("<b>Ours</b>")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    lines = Path(download.value.path()).read_text().splitlines()
    done = [(entry["who"], entry["action"]) for entry in map(json.loads, lines)]
    assert done == [("a", "label"), ("viewer@soc.example", "download")]
    expect(page.get_by_role("button", name="Download")).to_be_enabled()
    (workspace.folder / "triage.toml").write_text(config.replace('["*@soc.example"]', "[]"))
    page.evaluate("document.querySelector('[data-testid=stDownloadButton] button')?.click()")
    expect(page.get_by_text("is not on").first).to_be_visible()
    expect(page.get_by_text("Ours")).to_have_count(0)
    assert len(list(workspace.audit())) == 2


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
    start(quick_triage(), "--workspace", workspace.folder, "ui", port=port)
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
