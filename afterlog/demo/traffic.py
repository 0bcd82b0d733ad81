"""Starts a process for every job of every example."""

import os
import threading
from functools import partial

from afterlog.demo import script
from afterlog.demo.example import Example, Job, for_each, run_process


def launch(operator_key: str, name: str, example: Example) -> None:
    def carry_out(job: Job) -> None:
        if job.stopped_after:
            threading.Timer(job.stopped_after, script.stop, (operator_key, example.log.agent)).start()
        run_process(name, job)
        if job.decision:
            script.decide(operator_key, job.run, job.decision)

    for job in example.jobs():
        threading.Thread(target=carry_out, args=(job,)).start()


if __name__ == "__main__":
    # Taken out of the environment, which the agents inherit.
    script.lift_stops(key := os.environ.pop("DEMO_OPERATOR_KEY"))
    for_each(partial(launch, key))
