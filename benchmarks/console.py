"""The console in Chromium: from a key press to the next case, and each page."""

import random
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.common import TRIAGE, free_port, running

PRESSES, READING_SECONDS = 100, 1
READY = {
    "Escalations": ".incident",
    "Novel": "text=/Nothing novel|Unlike any/i",
    "Spot checks": "text=/judge it blind|No spot check/",
    "Rules": "text=/Rule 1, by|no rule/i",
    "Cases": "th:text('Time, UTC') >> visible=true",
    "My work": "text=Your labels:",
    "Insights": ":nth-match([data-testid=stVegaLiteChart] svg.marks, 4)",
    "Review": ".sides",
}
# The mark is drawn last, after the evidence and the timeline.
_CHANGED = "was => (document.querySelector('#drawn')?.dataset.case ?? was) != was"


def _seconds(*steps: Callable[[], object]) -> float:
    start = time.perf_counter()
    for step in steps:
        step()
    return time.perf_counter() - start


def time_console(folder: Path, presses: int) -> None:
    from playwright.sync_api import sync_playwright

    port, rng = free_port(), random.Random(0)
    with (
        running([TRIAGE, "--workspace", folder, "ui", "--port", port], port),
        sync_playwright() as p,
    ):
        browser = p.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(f"http://127.0.0.1:{port}")
        page.get_by_label("Your name").fill("benchmark")
        page.keyboard.press("Enter")
        page.wait_for_selector(".sides", timeout=120_000)

        def press(key: str) -> float:
            time.sleep(READING_SECONDS)
            was = page.locator("#drawn").get_attribute("data-case")
            return _seconds(
                lambda: page.keyboard.press(key), lambda: page.wait_for_function(_CHANGED, arg=was)
            )

        def visit(name: str) -> float:
            time.sleep(READING_SECONDS)
            link, start = page.get_by_role("link", name=name).first, time.perf_counter()
            link.click()
            while not page.locator(READY[name]).count():
                assert time.perf_counter() - start < 60, name
                time.sleep(0.02)
            return time.perf_counter() - start

        times = np.array([press(rng.choice("bbm")) for _ in range(presses)]) * 1000
        print(
            f"  key press to next case: median {np.median(times):.0f} ms, p95 {np.percentile(times, 95):.0f} ms, "
            f"worst {times.max():.0f} ms; skip {press('s') * 1000:.0f} ms; undo {max(press('u'), press('u')) * 1000:.0f} ms"
        )
        for visits in ("first", "second"):
            print(
                f"  {visits} visit: " + ", ".join(f"{name} {visit(name):.2f} s" for name in READY)
            )
        print(
            f"  reload: {_seconds(page.reload, lambda: page.wait_for_selector('.sides')):.2f} s",
            flush=True,
        )
