"""An agent's process: `python -m tests.chaos.agent FOLDER SEED LENGTH`. It works through jobs until it is killed."""

import sys
import time
from contextlib import nullcontext
from pathlib import Path

from afterlog_client import AlreadyDone, Busy, NeedsApproval, Refused, Stopped, Unavailable
from tests.chaos import lifeline
from tests.chaos.plots import PULLED, PUSHED, Plots
from tests.chaos.tools import Toolkit
from tests.chaos.world import World

LEASE = 3  # Shorter than many of the outages.


class GaveUp(Exception):
    pass


def perform(kit, plot):
    with kit.log.run(plot.run, lease=LEASE, resume=plot.resume) as run:
        for stage in plot.stages:
            calls = [(kit.tools[call.tool], call.name, call.mishap) for call in stage.calls]
            if stage.parallel:
                run.parallel((tool.step(*args) for tool, *args in calls), group=stage.group)
                continue
            with run.group(stage.group) if stage.group else nullcontext():
                if stage.group:
                    run.plan(tool.step(*args) for tool, *args in calls)
                for tool, *args in calls:
                    try:
                        tool(*args)
                    except Refused:
                        tool(*args)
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
