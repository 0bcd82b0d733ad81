"""The outside world, and the tools that change it. A tool has the same body bare and guarded."""

import threading
from collections import Counter
from contextlib import suppress

from afterlog_client import NoRun, boundaries, current_step


class Declined(Exception):
    """The call changed nothing."""


class Crash(BaseException):
    pass


class World:
    """`flaky` says how often each call fails before it works. `crashes` numbers the boundaries at which to die."""

    now = None

    def __init__(self, flaky, crashes=()):
        self.flaky, self.crashes = Counter(flaky), set(crashes)
        self.effects = []
        self.results = {}  # By step and try: the truth, for whoever settles an orphan.
        self.life, self.crossed, self.is_dead = 0, 0, False
        self.lock = threading.Lock()
        World.now = self

    def restart(self):
        self.life, self.is_dead = self.life + 1, False

    def do(self, tool, what):
        with self.lock:
            if self.flaky[tool, what] > 0:
                self.flaky[tool, what] -= 1
                raise Declined
            self.effects.append((tool, what))
            result = f"<{tool} {what} {self.effects.count((tool, what))}>"
        with suppress(NoRun):
            step = current_step()
            self.results[step.id, step.try_number] = result
        return result


def cross(boundary=None, call=None):
    world = World.now
    with world.lock:
        world.crossed += 1
        world.is_dead = world.is_dead or world.crossed in world.crashes
        if world.is_dead:
            raise Crash


def watching():
    """Returns what ends it."""
    return boundaries.watch(cross)
