import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import manual
from tests.support.scenes import interrupted


@pytest.mark.extended
def test_the_documented_commands_write_reports_whose_own_commands_verify_the_run(server, tmp_path):
    project = server.new_project()
    interrupted(project.agent, "order-4417", "checkout")
    (tmp_path / "seal.json").write_text(server.quick_cli("seal", "--project", project.name))
    env = server.env | {"PATH": f"{Path(sys.executable).parent}:{server.env['PATH']}"}

    def run_snippets(page):
        script = "".join(manual.fenced(page, "sh")).replace("ject shop", f"ject {project.name}")
        return subprocess.check_output(["sh", "-eu", "-c", script], env=env, cwd=tmp_path, text=True)

    run_snippets(manual.page("reports.md"))

    assert "1 run of checkout failed" in (tmp_path / "incident.html").read_text()
    assert "is intact" in run_snippets((tmp_path / "order.md").read_text())


def test_the_html_file_loads_nothing_and_fits_a_phone_and_paper(server, page, tmp_path):
    project = server.new_project()
    interrupted(project.agent)
    page.goto(project.link("viewer"))
    page.goto(f"{server.url}/p/{project.name}/runs/order")
    page.get_by_role("link", name="Report", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download HTML").click()
    file = tmp_path / download.value.suggested_filename
    download.value.save_as(file)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")

    page.goto(file.as_uri())

    background = "getComputedStyle(document.body).backgroundColor"
    assert requests == [file.as_uri()]
    assert page.locator("script, a").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate(background) == "rgb(17, 19, 22)"
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"
