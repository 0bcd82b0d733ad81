"""Pays a customer back. Above 100.00 a gate asks a person, and the run parks until the verdict wakes it."""

import time
from collections.abc import Iterator
from typing import Any

from afterlog.demo.example import Job
from afterlog.demo.shop.caller import Declined, ask
from afterlog_client import Afterlog, Step, Stopped, current_step

CUSTOMER = "cus_17"
GATES = {
    "large-refunds": {
        "tool": "refund_customer",
        "when": "args.cents > 10000",
        "then": "approve",
        "reason": "A person approves refunds above 100.00.",
    }
}

log = Afterlog(agent="refunds", approval_wait=2)


@log.tool(effect="read", title="claim {claim}")
def read_claim(claim: int) -> dict[str, Any]:
    return ask("get_claim", claim=claim)


@log.tool(effect="irreversible", key="claim:{claim}", title="{cents} cents to {customer}", not_applied=Declined)
def refund_customer(claim: int, customer: str, cents: int) -> dict[str, Any]:
    return ask("pay_claim", current_step().idempotency_key, claim=claim, cents=cents)


@refund_customer.probe
def find_refund(step: Step) -> dict[str, Any] | None:
    found = ask("get_claim", claim=step.args["claim"])
    return {"paid": found["paid"]} if found["paid"] else None


def work(run_id: str, lease: float) -> None:
    claim = int(run_id.removeprefix("claim-"))
    with log.run(run_id, title=f"Settle claim {claim}", lease=lease) as run:
        try:
            # No model runs here. These stand for what a customer and a model would say.
            with run.context(user_message=f"My parcel arrived broken, and I filed claim {claim}. Please refund me."):
                with run.context(model_message="I will look the claim up first."):
                    cents = read_claim(claim)["cents"]
                with run.context(model_message=f"The claim is for {cents / 100:,.2f}, so I will refund that amount."):
                    run.result = refund_customer(claim, CUSTOMER, cents)
        except Stopped as stop:
            if stop.reason != "denied":
                raise
            run.result = stop.detail


def begin(cents: int = 2_500) -> str:
    return f"claim-{ask('begin_claim', cents=cents)['claim']}"


def jobs() -> Iterator[Job]:
    time.sleep(8)
    yield Job(begin())
    yield Job(begin(50_000))
