import re
import shutil
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from support import free_port, quick_triage

NAME_COOKIE = "grayzone_analyst"
PATIENCE = 60_000
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if not (chromium := next(found, None)):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def visit(browser, port):
    """Opens the console as one more person. No page may ask for anything but loopback."""
    pages, requested = [], []

    def refuse(route):
        # The OIDC provider's own page names a stylesheet elsewhere.
        if route.request.frame.url.startswith(f"http://127.0.0.1:{port}"):
            requested.append(route.request.url)
        route.abort()

    def open_page(path="", name="tier-1", **options):
        page = browser.new_page(viewport={"width": 1440, "height": 900}, **options)
        if name:
            cookie = {"name": NAME_COOKIE, "value": quote(name), "url": f"http://127.0.0.1:{port}"}
            page.context.add_cookies([cookie])
        page.set_default_timeout(PATIENCE)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), refuse)
        page.goto(f"http://127.0.0.1:{port}/{path}")
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert requested == []


@pytest.fixture
def console(start, port, visit):
    def start_console(workspace, **options):
        start(quick_triage(), "--workspace", workspace.folder, "ui", port=port)
        return visit(**options)

    return start_console
