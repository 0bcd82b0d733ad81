"""Renews a subscription, and is killed after the charge. Its tool has no handlers: Afterlog asks the shop itself."""

import time
from collections.abc import Iterator
from typing import Any

from afterlog.demo.example import Job
from afterlog.demo.shop.caller import Declined, ask
from afterlog_client import Afterlog, current_step

CUSTOMER = "cus_44"
CENTS = 900

log = Afterlog(agent="billing")


def requests(shop: str, token: str) -> dict[str, dict[str, Any]]:
    """By tool, what an admin would enter under Settings, Undos."""
    headers = {"Authorization": f"Bearer {token}"}
    undo = {"method": "POST", "url": shop + "/charges/{result.charge}/refunds", "json": {"note": "{args.plan}"}}
    probe = {
        "method": "GET",
        "url": shop + "/charges?key={idempotency_key}",
        "applied_if": "status == 200 && size(body.data) > 0",
        "not_applied_if": "status == 200 && size(body.data) == 0",
        "result": "body.data[0]",
    }
    return {"charge_renewal": {"undo": undo | {"headers": headers}, "probe": probe | {"headers": headers}}}


@log.tool(key="renewal:{order}", resource="card:{customer}", commutes=True, title="{plan}", not_applied=Declined)
def charge_renewal(order: int, customer: str, plan: str) -> dict[str, Any]:
    return ask("charge", current_step().idempotency_key, order=order, customer=customer, amount=CENTS)


def work(run_id: str, lease: float) -> None:
    order = int(run_id.removeprefix("renewal-"))
    with log.run(run_id, title=f"Renew a subscription, order {order}", lease=lease) as run:
        run.result = charge_renewal(order, CUSTOMER, "A notebook a month")


def begin() -> str:
    return f"renewal-{ask('place_order', customer=CUSTOMER, items={'SKU-05': 1})['order']}"


def jobs() -> Iterator[Job]:
    time.sleep(16)
    yield Job(begin(), killed_after="charge_renewal")
