"""Has a bug, and sends the same offer for ever. A limit holds it to five emails, and a stop ends it."""

import time
from collections.abc import Iterator
from itertools import count
from typing import Any

from afterlog.demo.example import Job
from afterlog.demo.shop.caller import Declined, ask
from afterlog_client import Afterlog, Stopped

GATES = {
    "offers": {"tool": "send_offer", "then": "limit", "max": 5, "per": 3600, "reason": "No more than 5 offers an hour."}
}
PAUSE = 2.0

log = Afterlog(agent="runaway")


@log.tool(effect="irreversible", title="number {number}", not_applied=Declined)
def send_offer(number: int) -> dict[str, Any]:
    return ask("send_mail", recipient="cus_44", subject=f"Offer {number}: 10% off, today only")


def work(run_id: str, lease: float) -> None:
    with log.run(run_id, title="Send the spring offer", lease=lease):
        for number in count(1):
            try:
                send_offer(number)
            except Stopped:
                time.sleep(PAUSE)  # It takes no hint.


def jobs() -> Iterator[Job]:
    time.sleep(10)
    yield Job(f"offers-{ask('begin_campaign')['campaign']}", stopped_after=15)
