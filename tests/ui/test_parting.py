from browsing import sees
from support import distinct


def test_the_review_page_shows_where_runs_part(open_workspace, console):
    def vote(model, verdict, status):
        steps = [{"tool": "asset"}, {"tool": "<b>lookup</b>", "result": {"status": status}}]
        row = {"id": "c0", "model": model, "verdict": verdict, "steps": steps}
        return row | {"trace_url": "https://traces.example/1"}

    workspace = open_workspace()
    workspace.add(distinct(1))
    steady = [vote(f"{provider}/gpt-4o", "malicious", "listed") for provider in ("azure", "openai")]
    workspace.run(votes=[*steady, steady[0], vote("azure/gpt-4o", "benign", "timeout")])
    page = console(workspace)
    sees(page, "Another result from the same call of <b>lookup</b>")
    assert "timeout" in page.locator(".parting").inner_text()
    assert page.locator(".member").all_inner_texts() == ["azure/gpt-4o", "openai/gpt-4o"]
