"""A bad deploy writes dollars where cents belong, in four runs at once. A later run mends the price of the desk.

To take the rest back, filter the runs by the deploy's label, and choose "Undo these…".
"""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from afterlog.demo.example import Job, run_process
from afterlog.demo.shop.caller import Declined, ask
from afterlog_client import Afterlog, Prepared, Step, current_step

PRICES = {
    "north": {"chair": 235, "desk": 510, "shelf": 88},
    "south": {"desk": 505, "stool": 69, "chair": 230},
    "east": {"shelf": 85, "chair": 228, "stool": 66},
    "west": {"stool": 65, "shelf": 84, "desk": 499},
    "fix": {"desk": 49_900},
}

log = Afterlog(agent="pricing")


def note_old_price(args: Mapping[str, Any]) -> Prepared:
    return Prepared(undo={"item": args["item"], **ask("get_price", item=args["item"])}, probe={})


@log.tool(resource="price:{item}", title="{item} at {cents} cents", prepare=note_old_price, not_applied=Declined)
def set_price(item: str, cents: int) -> dict[str, Any]:
    return ask("set_price", current_step().idempotency_key, item=item, cents=cents)


@set_price.undo
def restore_price(step: Step) -> None:
    ask("set_price", step.idempotency_key, **step.handler_args)


def work(run_id: str, lease: float) -> None:
    _, deploy, part = run_id.split("-")
    title, version = ("Mend the desk's price", 1) if part == "fix" else (f"Match the prices in the {part}", 0)
    with log.run(run_id, title=title, labels={"deploy": f"v{deploy}.{version}"}, lease=lease):
        for item, cents in PRICES[part].items():
            set_price(item, cents)


def jobs() -> Iterator[Job]:
    time.sleep(12)
    deploy = ask("begin_deploy")["deploy"]
    *spoiling, mending = (Job(f"reprice-{deploy}-{part}") for part in PRICES)
    with ThreadPoolExecutor(len(spoiling)) as pool:
        pool.map(partial(run_process, "pricing"), spoiling)
    yield mending
