"""One agent process: `python -m afterlog.demo.agent EXAMPLE RUN [KILLED_AFTER]`."""

import itertools
import os
import signal
import sys

from afterlog.demo import example
from afterlog.demo.shop.caller import Declined
from afterlog_client import AfterlogError, Call, boundaries

LEASE = 30
# So that the killed run is in the inbox by the time someone has signed in.
DOOMED_LEASE = 3


def main(name: str, run_id: str, killed_after: str | None = None) -> None:
    tool, _, number = (killed_after or "").partition(":")
    calls = itertools.count(1)

    def kill(boundary: boundaries.Boundary, call: Call) -> None:
        if boundary is boundaries.Boundary.AFTER_EFFECT and call.tool == tool and next(calls) == int(number or 1):
            print(f"{run_id}: SIGKILL between {call.tool} and its receipt", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

    boundaries.watch(kill)
    try:
        example.load(name).work(run_id, DOOMED_LEASE if killed_after else LEASE)
    except (Declined, AfterlogError) as error:
        sys.exit(f"{run_id}: stopped, {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
