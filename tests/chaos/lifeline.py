"""Ends an agent's or an executor's process if the trial dies without doing so."""

import os
import threading


def hold():
    """The trial holds the other end of standard input, and never writes to it."""

    def leave_at_its_end():
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=leave_at_its_end, daemon=True).start()
