"""Counts the shelves, slowly, so that there is always a live timeline to watch or to pause."""

import time
from collections.abc import Iterator
from typing import Any

from afterlog.demo.example import Job
from afterlog.demo.shop.caller import Declined, ask
from afterlog_client import Afterlog, Step, current_step

AISLES = "ABCDEFGHJKLMNPQRSTUV"
SHELVES_PER_AISLE = 6
SECONDS_PER_SHELF = 5
STOCKTAKES = 12

log = Afterlog(agent="stocktake")


@log.tool(effect="read", title="shelf {shelf}")
def scan_shelf(shelf: str) -> int:
    time.sleep(SECONDS_PER_SHELF)
    return int(ask("get_shelf", shelf=shelf)["units"])


@log.tool(key="count:{stocktake}:{shelf}", resource="shelf:{shelf}", title="{units} on {shelf}", not_applied=Declined)
def record_count(stocktake: int, shelf: str, units: int) -> dict[str, Any]:
    return ask("record_count", current_step().idempotency_key, stocktake=stocktake, shelf=shelf, units=units)


@record_count.undo
def discard_count(step: Step) -> None:
    ask("discard_count", step.idempotency_key, stocktake=step.args["stocktake"], shelf=step.args["shelf"])


@record_count.probe
def find_count(step: Step) -> dict[str, Any] | None:
    return ask("get_count", stocktake=step.args["stocktake"], shelf=step.args["shelf"]) or None


def work(run_id: str, lease: float) -> None:
    stocktake = int(run_id.removeprefix("stocktake-"))
    with log.run(run_id, title=f"Stocktake {stocktake}", lease=lease) as run:
        counted = run.brief.checkpoint or 0
        for number, aisle in enumerate(AISLES[counted:], start=counted + 1):
            for shelf in (f"{aisle}{level + 1}" for level in range(SHELVES_PER_AISLE)):
                record_count(stocktake, shelf, scan_shelf(shelf))
            run.checkpoint(number)
        run.result = {"shelves": len(AISLES) * SHELVES_PER_AISLE}


def jobs() -> Iterator[Job]:
    for _ in range(STOCKTAKES):
        yield Job(f"stocktake-{ask('begin_stocktake')['stocktake']}")
        time.sleep(len(AISLES) * SHELVES_PER_AISLE * SECONDS_PER_SHELF)
