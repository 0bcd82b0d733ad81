"""Renames a function across seven files, as one unit: it stops before the first, or a person sees how far it got."""

import itertools
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from afterlog.demo.example import Job
from afterlog_client import Afterlog
from afterlog_client.files import Files

OLD, NEW = "calc_total", "order_total"
CALLERS = ("cart", "checkout", "invoice", "refunds", "report", "shipping")
# No model runs here. These stand for what one would spend on a file.
TOKENS, COST, SECONDS = 900, 0.012, 1.5

log = Afterlog(agent=os.environ.get("RENAME_AGENT", "rename"))
files = Files(log, os.environ.get("DEMO_FILES", "."))


def work(run_id: str, lease: float) -> None:
    budget = {"tokens": int(os.environ.get("RENAME_TOKENS", "20000"))}
    with log.run(run_id, title=f"Rename {OLD} to {NEW}", lease=lease, budget=budget) as run:
        # Searching again after a crash would miss the files that are done.
        paths = run.brief.checkpoint or search(run_id)
        run.checkpoint(paths)

        with run.group("rename"):
            edit = partial(files.edit.step, old=OLD, new=NEW, every=True, estimate={"tokens": TOKENS})
            definition = edit(paths[0])
            uses = [edit(path, after=definition) for path in paths[1:]]
        steps = run.plan([definition, *uses])

        done = {step.id for step in run.brief.done}
        for path, step in zip(paths, steps, strict=True):
            if step not in done:
                files.edit(path, OLD, NEW, every=True)
                run.usage(TOKENS, COST, SECONDS, step=step)
        run.result = {"files": len(paths)}


def search(run_id: str) -> list[str]:
    """The files that name the function, the one that defines it first."""
    texts = {f"{run_id}/{path.name}": path.read_text() for path in sorted((files.root / run_id).glob("*.py"))}
    return sorted((path for path in texts if OLD in texts[path]), key=lambda path: f"def {OLD}" not in texts[path])


def begin() -> str:
    """Lay out a fresh copy of the seven files, in a folder named after the run that is to change them."""
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (folder := files.root / f"rename-{number}").mkdir(parents=True)
            break
    (folder / "pricing.py").write_text(f"def {OLD}(lines):\n    return sum(price * count for price, count in lines)\n")
    for name in CALLERS:
        source = f'from pricing import {OLD}\n\n\ndef describe(lines):\n    return f"{name}: {{{OLD}(lines)}} cents"\n'
        (folder / f"{name}.py").write_text(source, newline="\r\n" if name == "checkout" else "\n")
    return folder.name


def jobs() -> Iterator[Job]:
    too_few = {"RENAME_TOKENS": "4000"}
    offline = {"RENAME_AGENT": "rename-offline"}  # It has no executor, so what is approved for it waits.
    for settings, killed_after, decision in (
        ({}, "edit_file:3", None),
        (too_few, None, None),
        ({}, None, "compensate"),
        (offline, None, "compensate"),
        (offline | too_few, None, "resume"),
    ):
        time.sleep(4)
        yield Job(begin(), killed_after, settings, decision)
