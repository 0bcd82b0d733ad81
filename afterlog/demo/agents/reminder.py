"""Reminds a customer of an invoice. Many runs may try, and the mail server would send for each: one email goes out."""

import time
from collections.abc import Iterator
from typing import Any

from afterlog.demo.example import Job
from afterlog.demo.shop.caller import Declined, ask
from afterlog_client import Afterlog, Step

log = Afterlog(agent="reminder")


@log.tool(
    effect="irreversible",
    key="reminder:{invoice}",
    match=["invoice"],  # each run words it in its own way
    resource="invoice:{invoice}",
    title="for invoice {invoice}",
    not_applied=Declined,
)
def send_reminder(invoice: int, wording: str) -> dict[str, Any]:
    return ask("send_mail", recipient="cus_44", subject=f"Invoice {invoice}: {wording}")


@send_reminder.probe
def find_reminder(step: Step) -> dict[str, Any] | None:
    return ask("get_mail", starting=f"Invoice {step.args['invoice']}:") or None


def work(run_id: str, lease: float) -> None:
    _, invoice, shift = run_id.split("-")
    with log.run(run_id, title=f"Chase invoice {invoice} ({shift})", lease=lease, resume="auto") as run:
        run.result = send_reminder(int(invoice), f"a reminder from the {shift} shift")


def begin() -> str:
    """The first run for a new invoice. Others differ from it in the last word."""
    return f"invoice-{ask('begin_invoice')['invoice']}-morning"


def jobs() -> Iterator[Job]:
    time.sleep(5)
    yield Job(first := begin(), killed_after="send_reminder")
    time.sleep(20)
    yield Job(first.replace("morning", "evening"))
