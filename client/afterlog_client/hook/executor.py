"""The executor of this machine's agent: it undoes file edits, and delivers what the hooks could not."""

import logging
import threading
from dataclasses import replace
from typing import Any

from afterlog_client.calls.declarations import Declaration
from afterlog_client.context import current_step
from afterlog_client.errors import Refused
from afterlog_client.executor import pull
from afterlog_client.executor.handlers import Executor
from afterlog_client.files import NOT_APPLIED, Images
from afterlog_client.hook import edits, formatting, names, session
from afterlog_client.hook.machine import Machine
from afterlog_client.tools import Definition

logger = logging.getLogger("afterlog_client")

POLL_SECONDS = 0.5
# Each review reads the end of a transcript for every open call.
REVIEW_SECONDS = 10.0


def serve(machine: Machine, stop: threading.Event) -> None:
    def restore_file(**kept: Any) -> None:
        # Any agent key of the project can declare an undo in this agent's name, for any path.
        if not (machine.folder("undos") / edits.fingerprint(kept)).exists():
            raise Refused("The hook on this machine did not record this edit, so the file was left as it is.")
        Images(kept["root"]).restore_file(replace(current_step(), handler_args=formatting.as_formatted(machine, kept)))
        logger.info("Restored %s in %s", kept["path"], kept["root"])

    executor = Executor()
    executor.tools[edits.UNDO] = Definition(restore_file, Declaration(edits.UNDO, not_applied=NOT_APPLIED), ())
    # A person has to prompt Claude Code again, and its next call then makes the run active.
    executor.resume = lambda run, _: logger.info(
        "To go on, run: claude --resume %s", run.removeprefix(names.RUN_PREFIX)
    )
    threading.Thread(target=_review, args=(machine, stop), daemon=True).start()
    pull.serve(executor, machine.outbox(), machine.agent, stop, POLL_SECONDS)


def review(machine: Machine) -> None:
    """A denial at the prompt ends the turn without a hook, and the next one may be hours away."""
    for quiet in session.with_open_calls(machine):
        with quiet.locked():
            quiet.review()


def _review(machine: Machine, stop: threading.Event) -> None:
    while not stop.wait(REVIEW_SECONDS):
        try:
            review(machine)
        except (OSError, ValueError) as error:
            logger.warning("The open calls could not be reviewed: %s", error)
