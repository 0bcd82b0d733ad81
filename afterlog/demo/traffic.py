"""Starts a process for every job of every example."""

import threading

from afterlog.demo.example import Example, for_each, run_process


def launch(name: str, example: Example) -> None:
    for job in example.jobs():
        threading.Thread(target=run_process, args=(name, job)).start()


if __name__ == "__main__":
    for_each(launch)
