"""Adds to a member's points, while a rival run does the same between its read and its write.

A `careless` run's write is flagged stale, and loses the rival's points. A `careful` one is stopped, and reads again.
"""

import time
from collections.abc import Iterator
from contextlib import suppress

from afterlog.demo.example import Job, run_process
from afterlog.demo.shop.caller import Declined, ask
from afterlog_client import Afterlog, Stale, current_step

BONUS = {"careless": 10, "careful": 10, "rival": 50}

log = Afterlog(agent="loyalty")


@log.tool(effect="read", resource="points:{member}", title="member {member}")
def read_points(member: int) -> int:
    return int(ask("get_points", member=member)["points"])


@log.tool(resource="points:{member}", match=["member"], title="{points} for member {member}", not_applied=Declined)
def set_points(member: int, points: int) -> int:
    return int(ask("set_points", current_step().idempotency_key, member=member, points=points)["points"])


def work(run_id: str, lease: float) -> None:
    _, number, kind = run_id.split("-")
    member, title = int(number), f"Give member {number} {BONUS[kind]} points ({kind})"
    with log.run(run_id, title=title, lease=lease, on_stale="stop" if kind == "careful" else "flag") as run:
        points = read_points(member)
        if kind != "rival" and run.attempt == 1:
            run_process("loyalty", Job(f"points-{member}-rival"))
        with suppress(Stale):
            run.result = set_points(member, points + BONUS[kind])
            return
        run.result = set_points(member, read_points(member) + BONUS[kind])


def jobs() -> Iterator[Job]:
    for kind in ("careless", "careful"):
        time.sleep(9)
        yield Job(f"points-{ask('begin_member')['member']}-{kind}")
