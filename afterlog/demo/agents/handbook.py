"""The price of aborts: three workers write a handbook at once, and all of them edit its index.

The same work is done under three policies, each in a wiki of its own, so that the abort budget can compare them.
Every conflict means that a rival has finished, so no worker meets more than two.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from afterlog.demo.example import Job
from afterlog.demo.wiki import Stale, Wiki
from afterlog_client import Afterlog, Run, Step

PAGES = {
    "billing": ["invoices", "refunds", "index"],
    "shipping": ["couriers", "customs", "index"],
    "support": ["contact", "index"],
}
# There is no model here: these stand for what one would spend on a page, and on working out how to take it back.
DRAFT: dict[str, Any] = {"tokens": 1200, "cost": 0.018, "seconds": 1.5}
RETRACTION: dict[str, Any] = {"tokens": 400, "cost": 0.006, "seconds": 0.5}
SECONDS_BETWEEN_POLICIES = 15

log = Afterlog(agent="handbook")


@log.tool(effect="read", title="{pages}")
def read_pages(wiki: str, pages: list[str]) -> dict[str, int]:
    return Wiki(wiki).versions(pages)


@log.tool(key="{wiki}:{team}:{unit}", match=["wiki", "team", "unit"], title="{unit}", not_applied=Stale)
def publish(wiki: str, team: str, unit: str, texts: dict[str, str], read_at: dict[str, int]) -> list[str]:
    Wiki(wiki).add(team, texts, read_at)
    return list(texts)


@publish.undo
def unpublish(step: Step) -> None:
    Wiki(step.args["wiki"]).remove(step.args["team"], step.args["texts"])


@publish.probe
def find_sections(step: Step) -> list[str] | None:
    return [page for page in Wiki(step.args["wiki"]).sections(step.args["team"]) if page in step.args["texts"]] or None


# With `attempt` among its arguments, a later attempt's retraction is not taken for this one.
@log.tool(undoes="{wiki}:{team}:{page}", title="{page}")
def retract(wiki: str, team: str, page: str, attempt: int) -> str:
    Wiki(wiki).remove(team, [page])
    return page


@retract.probe
def find_gap(step: Step) -> str | None:
    page: str = step.args["page"]
    return None if page in Wiki(step.args["wiki"]).sections(step.args["team"]) else page


def draft(team: str, page: str) -> str:
    time.sleep(DRAFT["seconds"])
    return f"What {team} has to say about {page}."


@dataclass
class Worker:
    run: Run
    wiki: str
    team: str
    drafts: int = 0
    """Those whose fate is still open."""

    def write(self, unit: str, read_at: dict[str, int], on_conflict: str) -> None:
        """Draft these pages and publish them together. If that is refused, the open drafts were for nothing."""
        if any(step.tool == "publish" and step.args["unit"] == unit for step in self.run.brief.done):
            return
        texts = {page: draft(self.team, page) for page in read_at}
        self.drafts += len(texts)
        try:
            publish(self.wiki, self.team, unit, texts, read_at)
        except Stale as stale:
            self.run.conflict(str(stale), action=on_conflict, sources=read_at, usage=self._spent())
            raise

    def keep(self) -> None:
        self.run.usage(**self._spent())
        self.run.checkpoint("drafts kept")

    def _spent(self) -> dict[str, Any]:
        drafts, self.drafts = self.drafts, 0
        return {name: amount * drafts for name, amount in DRAFT.items()}


def retry_whole(worker: Worker) -> None:
    """One atomic write. A conflict leaves no mess, and costs every draft."""
    worker.write("all pages", read_pages(worker.wiki, PAGES[worker.team]), "retry")
    worker.keep()


def small_units(worker: Worker) -> None:
    """Each page stands alone. A conflict costs one draft, and readers may see the work half done."""
    for page in PAGES[worker.team]:
        while True:
            with suppress(Stale):
                worker.write(page, read_pages(worker.wiki, [page]), "reread")
                break
        worker.keep()


def compensate(worker: Worker) -> None:
    """Page by page, but all or nothing: a conflict takes back what was published."""
    pages = PAGES[worker.team]
    versions = read_pages(worker.wiki, pages)
    for done, page in enumerate(pages):
        try:
            worker.write(page, {page: versions[page]}, "abandon")
        except Stale:
            for published in reversed(pages[:done]):
                worker.run.usage(**RETRACTION)
                retract(worker.wiki, worker.team, published, worker.run.attempt)
            raise
    worker.keep()


POLICIES = {"retry-whole": retry_whole, "small-units": small_units, "compensate": compensate}


def work(run_id: str, lease: float) -> None:
    edition, policy, team = run_id.split(".")
    title = f"Write the handbook's {team} pages"
    # A conflict that gets this far ends the attempt, and the ledger asks for the next by itself.
    with suppress(Stale), log.run(run_id, title=title, policy=policy, lease=lease, resume="auto") as run:
        POLICIES[policy](Worker(run, f"{edition}.{policy}", team))


def jobs() -> Iterator[Job]:
    edition = f"handbook-{int(time.time())}"
    for policy in POLICIES:
        time.sleep(SECONDS_BETWEEN_POLICIES)
        Wiki(f"{edition}.{policy}").create()
        for team in PAGES:
            yield Job(f"{edition}.{policy}.{team}")
