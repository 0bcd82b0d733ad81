"""What the scripted operators share: each is a thread that looks, decides, and looks again."""

import itertools
import threading
from contextlib import suppress

import urllib3

ROUND_SECONDS = 0.25


class NoAnswer(Exception):
    """The request failed, or the run has changed. It may have taken effect, so the operator looks again."""


UNANSWERED = (NoAnswer, urllib3.exceptions.HTTPError)


def listed(caller, path, **query):
    while True:
        page = body(caller.get(path, limit=1000, **query))
        yield from page["items"]
        if not page["next"]:
            return
        query["cursor"] = page["next"]


def body(answer):
    if answer.status >= 300:
        raise NoAnswer(f"{answer.status} {answer.text}")
    return answer.json


class Script(threading.Thread):
    _numbers = itertools.count(1)

    def __init__(self, caller, pause=ROUND_SECONDS):
        super().__init__(daemon=True)
        self._caller, self._pause = caller, pause
        self._leaving = threading.Event()

    def run(self):
        while not self._leaving.wait(self._pause):
            with suppress(*UNANSWERED):
                self._round()

    def leave(self):
        self._leaving.set()
        self.join()

    def _round(self):
        raise NotImplementedError

    def _decide(self, path, **fields):
        return body(self._caller.post(path, {"reason": f"Decision {next(self._numbers)}", **fields}))
