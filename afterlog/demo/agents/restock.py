"""Buys from the cheapest of three suppliers. It never notices an empty quote, so the ledger stops the purchase."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from afterlog.demo.example import Job
from afterlog.demo.shop.caller import Declined, ask
from afterlog_client import Afterlog, Step, Stopped, current_step

Answer = dict[str, Any]

SUPPLIERS = ("east", "north", "west")
QUOTE = {"type": "object", "required": ["supplier", "price"]}
TRIES = 2

log = Afterlog(agent="restock")


@log.tool(effect="read", title="from {supplier}", expect=QUOTE)
def get_quote(purchase: int, supplier: str) -> Answer:
    return ask("get_quote", purchase=purchase, supplier=supplier)


@log.tool(key="purchase:{purchase}", title="from {supplier}", not_applied=Declined)
def buy(purchase: int, supplier: str) -> Answer:
    return ask("buy", current_step().idempotency_key, purchase=purchase, supplier=supplier)


@buy.undo
def cancel_purchase(step: Step) -> None:
    ask("cancel_purchase", step.idempotency_key, purchase=step.args["purchase"])


@buy.probe
def find_purchase(step: Step) -> Answer | None:
    return ask("get_purchase", purchase=step.args["purchase"]) or None


def work(run_id: str, lease: float) -> None:
    purchase = int(run_id.removeprefix("restock-"))
    with log.run(run_id, title=f"Buy stock, purchase {purchase}", lease=lease) as run, ThreadPoolExecutor() as pool:
        with run.group("quotes"):
            asked = [get_quote.step(purchase, supplier) for supplier in SUPPLIERS]
        run.plan([*asked, buy.step(purchase)])

        for tries_left in reversed(range(TRIES)):
            # A retry reads every quote again. The missing one then mends the group.
            quotes = pool.map(run.bind(partial(get_quote, purchase)), SUPPLIERS)
            cheapest = min(filter(None, quotes), key=lambda quote: quote["price"])
            try:
                run.result = buy(purchase, cheapest["supplier"])
                return
            except Stopped:
                if not tries_left:
                    raise


def begin(blanks: int = 1) -> str:
    """A purchase for which the cheapest supplier's first `blanks` answers are 200, with nothing in them."""
    return f"restock-{ask('begin_purchase', blanks=blanks)['purchase']}"


def jobs() -> Iterator[Job]:
    for blanks, decision in ((1, None), (TRIES, None), (TRIES, "close")):
        time.sleep(7)
        yield Job(begin(blanks), decision=decision)
