"""Kills the supervisor's children if the supervisor dies without stopping them.

A process cannot clean up after its own SIGKILL, but the kernel does close its pipes. This script reads one: each line
lists the process groups that are alive, and at the end of the input it kills those on the last line.
"""

import os
import signal
import sys
from collections import deque
from contextlib import suppress

if __name__ == "__main__":
    for group in "".join(deque(sys.stdin, maxlen=1)).split():
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(int(group), signal.SIGKILL)
