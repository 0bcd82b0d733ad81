import re
import subprocess
import sys
from pathlib import Path

from tests.support import manual

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


def snippets(language):
    return "\n".join(manual.fenced(README, language))


def test_the_quickstart_works_as_pasted(server, tmp_path):
    (tmp_path / "agent.py").write_text(snippets("python"))
    path = f"{Path(sys.executable).parent}:{server.env['PATH']}"
    env = server.env | {"PATH": path, "AFTERLOG_URL": server.url, "HOME": str(tmp_path)}
    script = snippets("sh") + "\npython agent.py"
    printed = subprocess.check_output(["sh", "-eu", "-c", script], env=env, cwd=tmp_path, text=True)
    assert "/link/" in printed
    assert re.findall(r'"decision": ?"(\w+)"', printed) == ["go", "done"]
    assert printed.count("charging 18400") == 1


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in README] == []
