"""Runs JSON Schemas, in this process or in a child with a cap on its time and memory.

A schema is an agent's program. The validator cannot be interrupted and holds the interpreter's lock, so a costly one
would stop every request. This file is also the child, and so imports nothing of the ledger.
"""

import json
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import lru_cache

import jsonschema_rs

MEMORY = 384 << 20  # Room for a value as large as a request, parsed.
_LONGEST_FAULT = 1000


class Overran(Exception):
    """The check needed more time or memory than it may have."""


def fault(schema: str, value: str) -> str:
    """What is wrong with the value, or without one with the schema; "" if nothing is. Both are JSON text."""
    try:
        validator = _validator(schema)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return str(getattr(error, "message", error))[:_LONGEST_FAULT]
    try:
        if value:
            validator.validate(json.loads(value))
    except jsonschema_rs.ValidationError as error:
        path = "".join(f"/{part}" for part in error.instance_path)
        return (f"{path}: {error.message}" if path else error.message)[:_LONGEST_FAULT]
    except ValueError as error:
        return f"It could not be checked: {error}"[:_LONGEST_FAULT]
    return ""


@lru_cache(maxsize=256)
def _validator(schema: str) -> jsonschema_rs.Validator:
    # It may not fetch a reference, nor run a pattern that backtracks.
    return jsonschema_rs.validator_for(schema, offline=True, pattern_options=jsonschema_rs.RegexOptions())


class _Spent(threading.local):
    seconds = 0.0


class Sandbox:
    """The child starts when it is first needed, and ends when this process closes its input by exiting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: subprocess.Popen[str] | None = None
        self.spent = _Spent()  # The child's CPU time on behalf of the calling thread.

    def fault(self, schema: str, value: str, seconds: float) -> str:
        with self._lock:
            while True:
                fresh = self._child is None
                child = self._child = self._child or _spawn()
                assert child.stdin is not None
                assert child.stdout is not None
                with suppress(BrokenPipeError):
                    print(seconds, schema, value, sep="\n", file=child.stdin, flush=True)
                if (answer := child.stdout.readline()).endswith("\n"):
                    found, took = json.loads(answer)
                    self.spent.seconds += took
                    return str(found)
                self._child = None
                with suppress(BrokenPipeError), child:
                    pass  # Closes its pipes, and reaps it.
                # One that has served others may have been killed meanwhile, or be full of their schemas.
                if fresh or child.wait() == -signal.SIGPROF:
                    self.spent.seconds += seconds
                    raise Overran


def _spawn() -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # A traceback could quote a payload.
        text=True,
        start_new_session=True,  # The signal for a graceful stop must not fail a check that is under way.
    )


def _serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS refuses it.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    for seconds, schema, value in zip(sys.stdin, sys.stdin, sys.stdin, strict=False):
        start = time.process_time()
        # CPU time, so that a busy machine fails no check. With no handler, the signal ends the process.
        signal.setitimer(signal.ITIMER_PROF, float(seconds))
        found = fault(schema, value.rstrip())
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps([found, time.process_time() - start]), flush=True)


if __name__ == "__main__":
    _serve()
