from browsing import button, sees
from support import alert, write_lines


def test_a_history_is_onboarded_from_the_first_screen(open_workspace, console, tmp_path):
    workspace = open_workspace()
    file = write_lines(
        tmp_path / "past.jsonl", [alert(n) | {"disposition": "FP"} for n in range(9)]
    )
    page = console(workspace)
    page.get_by_text("labelled history").first.click()
    page.locator(".st-key-history input[type=file]").set_input_files(file)
    button(page, "Replay the history").click()
    sees(page, "Replayed 9 cases with 9 labels: 7 closed")
    with page.expect_download() as download:
        button(page, "Download the report").click()
    assert "What Grayzone would have done" in download.value.path().read_text()
    assert [event.subject for event in workspace.audit(action="download")] == ["onboarding report"]
