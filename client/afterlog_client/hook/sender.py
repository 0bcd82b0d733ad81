"""Delivers the spool from a process of its own, so that Claude Code does not wait on a ledger that is down."""

import fcntl
import os
import select
from contextlib import suppress

from afterlog_client.hook.machine import Machine

# How long the hook stays for a healthy ledger. Claude Code gives SessionEnd 1.5 s unless told otherwise.
WAIT_SECONDS = 1.0
# Rides out a restart of the ledger. After it the next hook, `serve` or `flush` takes over.
PATIENCE = 5.0


def waiting(machine: Machine) -> bool:
    return any(machine.spool().folder.glob("*.json"))


def dispatch(machine: Machine, *, wait: bool) -> None:
    ended, running = os.pipe()
    if os.fork():
        os.close(running)
        select.select([ended], [], [], WAIT_SECONDS if wait else 0)
        return
    try:
        # Claude Code waits for the hook's streams to close, and may signal its process group.
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nowhere, stream)
        _deliver(machine)
    finally:
        os._exit(0)


def _deliver(machine: Machine) -> None:
    """One courier at a time. It looks again after unlocking, for the events of one that it had locked out."""
    with suppress(BlockingIOError):
        while waiting(machine):
            with (machine.spool().folder / "courier.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                before = set(machine.spool().folder.glob("*.json"))
                machine.outbox().recover(PATIENCE)
                if any(path.exists() for path in before):
                    return  # A disk that deletes nothing must not have them sent for ever.
