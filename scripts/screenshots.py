"""Photographs the dashboard with Chromium, on a server in a temporary folder.

With no arguments it writes the README's picture, from the demo. Given a folder, it writes every page of the demo there,
in three looks. With --tutorial it follows docs/tutorial.md, and writes that page's pictures.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright

from tests.manual import tutorial
from tests.manual.terminal import Terminal
from tests.support import manual
from tests.support.chromium import find_chromium
from tests.support.server import Server

IMAGES = manual.ROOT / "docs" / "images"
AFTERLOG = [sys.executable, "-m", "afterlog"]
LOOKS = {"light": ("light", 1440, 900), "dark": ("dark", 1440, 900), "phone": ("light", 390, 844)}
PATIENCE = 90  # Seconds. The last of the examples starts within the demo's first minute.
EXAMPLES = (
    ("cut-off", "rename-1", "3 of 7 files"),
    ("halted", "rename-2", "The agent halted"),
    ("broken-group", "restock-2", "Resume to try it again"),
    ("held", "question-3", "The agent is waiting"),
)


@contextmanager
def demo() -> Iterator[tuple[str, dict[str, str]]]:
    """Yields a sign-in link, and the environment in which commands reach the demo's data."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    own = ("AFTERLOG_", "DATABASE_URL", "CELERY_")
    with tempfile.TemporaryDirectory() as home:
        env = {name: value for name, value in os.environ.items() if not name.startswith(own)}
        env |= {"AFTERLOG_HOME": home, "PYTHONUNBUFFERED": "1"}
        command = [*AFTERLOG, "demo", "--port", str(port)]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
            try:
                links = (found[0] for line in server.stdout or () if (found := re.search(r"http\S+/link/\S+", line)))
                yield next(links, "") or sys.exit("The demo stopped before it printed a sign-in link."), env
            finally:
                server.terminate()
                server.communicate()


def photograph(page: Page, folder: Path, name: str) -> None:
    for look, (scheme, width, height) in LOOKS.items():
        page.emulate_media(color_scheme="dark" if scheme == "dark" else "light")
        page.set_viewport_size({"width": width, "height": height})
        page.screenshot(path=folder / f"{name}-{look}.png", full_page=not page.get_by_role("dialog").is_visible())
    page.set_viewport_size({"width": 1440, "height": 900})


def visit(page: Page, url: str, sign: str) -> None:
    """Opens a run's page once the demo has brought the run to where it says `sign`."""
    deadline = time.monotonic() + PATIENCE
    while sign not in page.request.get(url).text():
        if time.monotonic() > deadline:
            sys.exit(f"After {PATIENCE} s, {url} still does not say {sign!r}.")
        time.sleep(0.5)
    page.goto(url)


def tour(page: Page, folder: Path, env: dict[str, str], logs: list[Path]) -> None:
    """The examples, then the killed run through a repair and an undo, then the other pages."""
    site = page.url.partition("/p/")[0]
    killed = page.url
    for name, run, sign in EXAMPLES:
        visit(page, f"{site}/p/shop/runs/{run}", sign)
        photograph(page, folder, name)
    tour_gates(page, folder, f"{site}/p/shop/")
    tour_rollback(page, folder, f"{site}/p/shop/")
    for name, address in (("inbox", ""), ("done-already", "runs?q=charge:1042")):
        page.goto(f"{site}/p/shop/{address}")
        photograph(page, folder, name)
    page.goto(killed)
    photograph(page, folder, "run")
    dialog = page.get_by_role("dialog")
    page.get_by_role("link", name="Undo…").click()
    dialog.get_by_label("It happened").check()
    photograph(page, folder, "blocked")
    dialog.get_by_label("How do you know?").fill("The shop lists the charge")
    dialog.get_by_role("button", name="Mark repaired").click()
    dialog.get_by_label("Reason").fill("The customer cancelled")
    photograph(page, folder, "undo")
    dialog.get_by_role("link", name="Cancel").click()
    page.get_by_role("link", name="Resume…").click()
    dialog.get_by_label("Reason").wait_for()
    photograph(page, folder, "resume")
    page.goto(killed.partition("?")[0] + "/undo?scope=all")
    page.get_by_label("Reason").fill("The customer cancelled")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#status")).to_contain_text("compensated")
    photograph(page, folder, "undone")

    visit(page, f"{site}/p/shop/overview?within=hour", "had=undos")
    photograph(page, folder, "overview")
    page.goto(f"{site}/p/shop/abort-budget")
    photograph(page, folder, "abort-budget")
    for log in logs:
        imported = subprocess.check_output([*AFTERLOG, "import", "--project", "shop", "--json", log], env=env)
        page.goto(json.loads(imported)["runs"][0]["url"])
        photograph(page, folder, log.stem)
    page.goto(f"{site}/p/shop/runs")
    photograph(page, folder, "runs")
    new_project = ["key", "create", "--project", "new", "--role", "admin", "--user", "oncall"]
    subprocess.run([*AFTERLOG, *new_project], env=env, check=True, stdout=subprocess.DEVNULL)
    page.goto(f"{site}/p/new/")
    photograph(page, folder, "empty")
    page.context.clear_cookies()
    page.goto(site)
    photograph(page, folder, "sign-in")


def tour_gates(page: Page, folder: Path, project: str) -> None:
    for name, run, sign in (("stopped", "offers-1", "interrupted"), ("parked", "claim-2", "parked")):
        visit(page, f"{project}runs/{run}", sign)
        photograph(page, folder, name)
    for address in ("approvals", "gates/stop", "gates"):
        page.goto(project + address)
        photograph(page, folder, address.replace("/", "-"))
    page.get_by_role("link", name="Lift…").first.click()
    photograph(page, folder, "gates-lift")
    page.goto(f"{project}gates/edit?name=offers")
    page.get_by_role("button", name="Try it").click()
    photograph(page, folder, "gates-edit")


def tour_rollback(page: Page, folder: Path, project: str) -> None:
    visit(page, f"{project}runs/reprice-1-fix", "completed")
    page.goto(f"{project}runs?label=deploy%3Dv1.0")
    page.get_by_role("link", name="Undo these…").click()
    page.get_by_label("Reason").fill("The deploy wrote dollars where cents belong")
    photograph(page, folder, "rollback-plan")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("link", name="Pause…")).to_be_visible()
    expect(page.get_by_role("link", name="Pause…")).to_be_hidden()
    photograph(page, folder, "rollback")
    visit(page, f"{project}runs?agent=loyalty", "completed")
    pages = {"rollbacks": "rollbacks", "resource": "resources/price:desk", "partly-undone": "runs/reprice-1-north"}
    pages |= {"undos": "settings/undos", "request": "settings/undos/request?kind=probe&subject=charge_renewal"}
    for name, address in pages.items():
        page.goto(project + address)
        photograph(page, folder, name)


def photograph_tutorial(program: str) -> None:
    def save(name: str, part: Locator) -> None:
        part.screenshot(path=IMAGES / f"tutorial-{name}.png", animations="disabled")

    snippets = manual.editions("docs/tutorial.md", "sh", "python", "text")["today"]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(viewport={"width": 1200, "height": 900})
        server = Server(Path(folder) / "home", {})
        try:
            server.start()
            tutorial.follow(snippets, Terminal(Path(folder), server.env | {"AFTERLOG_URL": server.url}), page, save)
        finally:
            server.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--log", type=Path, action="append", default=[], help="also import and photograph this log")
    parser.add_argument("--tutorial", action="store_true", help="write the tutorial's pictures")
    arguments = parser.parse_args()
    program = find_chromium() or sys.exit("Put chromium on PATH, or set CHROMIUM.")
    expect.set_options(timeout=60_000)
    if arguments.tutorial:
        photograph_tutorial(program)
        return
    with demo() as (link, env), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(viewport={"width": 1440, "height": 900})
        page.goto(link)
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        inbox = page.url.partition("/p/")[0] + "/p/shop/"
        # A new project's page leaves for its first run, so wait for that before asking for the inbox.
        expect(page.get_by_text("your first run")).to_be_hidden()
        page.goto(inbox)
        # Other examples are in doubt too, but only until their probes answer.
        killed = page.get_by_role("listitem").filter(has_text="went silent during charge_card")
        killed.get_by_role("link", name="Settle…").click(timeout=PATIENCE * 1000)
        page.get_by_role("button", name="Mark repaired").wait_for()
        page.goto(page.url.partition("?")[0])
        if arguments.folder:
            arguments.folder.mkdir(parents=True, exist_ok=True)
            tour(page, arguments.folder, env, arguments.log)
        else:
            page.set_viewport_size({"width": 1440, "height": 1180})  # The step panel scrolls in a lower window.
            page.screenshot(path=IMAGES / "run.png")


if __name__ == "__main__":
    main()
