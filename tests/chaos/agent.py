"""An agent's process: `python -m tests.chaos.agent FOLDER SEED LENGTH`. It works through jobs until it is killed."""

import sys
import time
from contextlib import nullcontext
from pathlib import Path

from afterlog_client import AlreadyDone, Busy, NeedsApproval, Refused, Stale, Stopped, Unavailable
from tests.chaos import lifeline
from tests.chaos.plots import PRICE, PULLED, PUSHED, Plots
from tests.chaos.tools import Toolkit
from tests.chaos.world import World

LEASE = 3  # Shorter than many of the outages.
PAUSE = 0.2


class GaveUp(Exception):
    pass


def make(kit, call):
    while True:
        try:
            if call.tool == PRICE:  # Writers that read first never overlap, so the world has the ledger's order.
                kit.tools["quote"](call.name, target=call.target)
            kit.tools[call.tool](call.name, call.mishap, call.target)
        except (Refused, Stale):
            time.sleep(PAUSE)
            continue
        except Stopped as stop:
            if stop.reason not in ("denied", "limit"):
                raise
        return


def perform_stage(kit, run, stage):
    steps = (kit.tools[call.tool].step(call.name, call.mishap, call.target) for call in stage.calls)
    if stage.parallel:
        run.parallel(steps, group=stage.group)
        return
    with run.group(stage.group) if stage.group else nullcontext():
        if stage.group:
            run.plan(steps)
        for call in stage.calls:
            make(kit, call)


def perform(kit, plot):
    options = {"resume": plot.resume, "labels": plot.labels, "approval_wait": 0 if plot.parks else None}
    with kit.log.run(plot.run, lease=LEASE, **options) as run:
        put_off = []
        for stage in plot.stages:
            try:
                perform_stage(kit, run, stage)
            except Stopped as stop:
                # A call that was refused or undone is asked for again, but a group that has broken since comes first.
                if stop.reason != "group_failed" or stage.group:
                    raise
                put_off.append(stage)
        for stage in put_off:
            perform_stage(kit, run, stage)
        run.checkpoint({"stages": len(plot.stages)})
        if plot.gives_up:
            raise GaveUp


def work(world, plots):
    kits = {agent: Toolkit(agent, world) for agent in (PUSHED, PULLED)}
    while True:
        if not (taken := world.take_job()):
            time.sleep(0.05)
            continue
        job, number = taken
        plot = plots.numbered(number)
        try:
            perform(kits[plot.agent], plot)
        except* (AlreadyDone, Busy, NeedsApproval, Stopped, GaveUp, TimeoutError):
            pass  # The run is the ledger's concern now, and comes back as a new job if it is resumed.
        except* Unavailable:
            world.add_job(number)  # Its `start` may never have arrived.
        world.end_job(job)


if __name__ == "__main__":
    lifeline.hold()
    folder, seed, length = sys.argv[1:]
    work(World(Path(folder)), Plots(int(seed), int(length)))
