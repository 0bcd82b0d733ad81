import pytest

from tests.support import manual

RUNS_LEFT = {
    "client.md": {
        "order-1042": "completed",
        "order-1043": "completed",
        "tidy-1": "completed",
        "chat-7": "idle",
        "report-3": "resuming",
    },
    "change-many-files.md": {"rename-1": "completed"},
    "check-a-batch.md": {"restock-7": "completed"},
    "hold-a-run.md": {"question-1": "completed"},
    "send-once.md": {"morning": "completed", "evening": "completed"},
}


@pytest.mark.parametrize("name", RUNS_LEFT)
def test_a_pages_snippets_run_one_after_another(spawn, project, name):
    assert spawn(manual.script(name, "python")).wait(timeout=120) == 0
    runs = {run["run"]: run["status"] for run in project.viewer.get("/runs").json["items"]}
    assert runs == RUNS_LEFT[name]
