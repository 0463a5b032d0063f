"""Steps that browser tests share."""

from playwright.sync_api import expect

from support import decided


def on_show(page, other_than=None):
    case = page.locator(".case-id")
    if other_than:
        expect(case).not_to_have_text(other_than)
    expect(page.locator(".columns")).to_be_visible()
    return case.inner_text()


def button(page, name):
    return page.get_by_role("button", name=name)


def sees(page, text):
    expect(page.get_by_text(text).filter(visible=True).first).to_be_visible()


def go(page, name):
    page.get_by_role("link", name=name).first.click()


def labelled(workspace):
    return {id: d.verdict for id, d in decided(workspace).items() if d.decided_by == "analyst"}
