"""The executor that asks the ledger for its actions, and so needs no address of its own."""

import logging
import random
import threading
from typing import Protocol
from urllib.parse import quote

from afterlog_client.connection.outbox import Outbox
from afterlog_client.connection.transport import Json
from afterlog_client.errors import AfterlogError, Unavailable

logger = logging.getLogger("afterlog_client")

WORKERS = 8
# An action is leased for 60 s; after that the ledger delivers it again anyway.
RESULT_PATIENCE = 60.0
# One undo's result makes the next one due, so after an action the pauses start short and double.
FIRST_PAUSE = 0.05
# Most executors have nothing to do for days. After this many empty answers in a row, pauses are up to 4 times `poll`.
IDLE_AFTER = 60
IDLE_FACTOR = 4
LONGEST_IDLE_PAUSE = 2.0  # A person who has approved an undo is waiting.


class Executor(Protocol):
    def abilities(self) -> Json: ...
    def handle(self, action: Json) -> Json: ...


def serve(executor: Executor, outbox: Outbox, agent: str, stop: threading.Event, poll: float) -> None:
    from concurrent.futures import ThreadPoolExecutor

    # Claim only what can start now: a lease runs out while its action waits in a queue.
    free = threading.Semaphore(WORKERS)

    def carry_out(action: Json) -> None:
        try:
            _carry_out(executor, outbox, action)
        except AfterlogError as error:
            logger.warning("The outcome of a %s was not recorded: %s", action["type"], error)
        except Exception:
            logger.exception("An action could not be carried out")
        finally:
            free.release()

    pause, empty = poll, 0
    with ThreadPoolExecutor(WORKERS, thread_name_prefix="afterlog-action") as pool:
        while not stop.is_set():
            if not free.acquire(timeout=poll):
                continue
            if action := _claim(executor, outbox, agent):
                pool.submit(carry_out, action)
                pause, empty = min(FIRST_PAUSE, poll), 0
            else:
                free.release()
                stop.wait(pause if empty < IDLE_AFTER else _idle_pause(poll))
                pause, empty = min(2 * pause, poll), empty + 1


def _idle_pause(poll: float) -> float:
    """It varies, so that executors which started together do not ask together."""
    return max(poll, min(IDLE_FACTOR * poll, LONGEST_IDLE_PAUSE) * random.uniform(0.75, 1))


def serve_due(executor: Executor, outbox: Outbox, agent: str) -> int:
    served = 0
    while action := _claim(executor, outbox, agent):
        _carry_out(executor, outbox, action)
        served += 1
    return served


def _carry_out(executor: Executor, outbox: Outbox, action: Json) -> None:
    path = f"/actions/{quote(str(action['data']['action']), safe='')}/result"
    outbox.transport.post(path, executor.handle(action), RESULT_PATIENCE)


def _claim(executor: Executor, outbox: Outbox, agent: str) -> Json:
    was_down = outbox.transport.seems_down
    try:
        # A dead agent's receipts first: they may settle what a probe was going to ask.
        outbox.recover(patience=0)
        return outbox.transport.post("/actions/claim", {"agent": agent, "can": executor.abilities()}, patience=0)
    except Unavailable as error:
        if not was_down:
            logger.warning("The executor keeps trying: %s", error)
        return {}
