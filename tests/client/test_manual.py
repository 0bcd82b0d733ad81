import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "client.md"


def test_the_manuals_snippets_run_one_after_another(spawn, project):
    snippets = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    assert spawn("\n".join(snippets)).wait() == 0
    runs = {run["run"]: run["status"] for run in project.viewer.get("/runs").json["items"]}
    assert runs == {"order-1042": "completed", "order-1043": "completed", "chat-7": "idle", "report-3": "resuming"}
