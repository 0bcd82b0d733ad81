"""A model that follows a script, and decides what to ask for next from its conversation alone."""

import re
from collections import Counter

from tests.differential.world import Declined, World

_RESULT = re.compile(r"<(\w+) (\d+) \d+>")


class GaveUp(Exception):
    """The model was refused a call, with a reason that it cannot get past."""


class Outage(Exception):
    """The model's provider failed."""


def tools_for(log):
    """`mail` is reworded after every crash, and no `match` says so. The frameworks pause for `approved`."""

    def click(what: int) -> str:
        return World.now.do("click", what)

    def mail(what: int, text: str) -> str:
        return World.now.do("mail", what)

    def approved(what: int) -> str:
        return World.now.do("approved", what)

    def look(what: int) -> str:
        return f"<look {what} 1>"

    @log.tool(match=["what"])
    def put(what: float, text: str) -> str:
        return World.now.do("put", int(what))

    @log.tool(failed_if=lambda result: result == "busy")
    def flaky(what: int) -> str:
        try:
            return World.now.do("flaky", what)
        except Declined:
            return "busy"

    @log.tool(effect="irreversible")
    def pay(what: int) -> str:
        return World.now.do("pay", what)

    return {tool.__name__: tool for tool in (click, mail, approved, look, put, flaky, pay)}


class Script:
    """Messages, each of one or more calls. The model asks for what a message lacks until that has all its results."""

    now = None

    def __init__(self, rng):
        tools = ["click"] * 4 + ["mail", "mail", "put", "put", "look", "flaky", "pay", "approved"]
        sizes = [rng.choice([1, 1, 1, 2]) for _ in range(rng.randint(2, 4))]
        self.messages = [[(rng.choice(tools), rng.randrange(2)) for _ in range(size)] for size in sizes]
        self.flaky = {call: 1 for message in self.messages for call in message if call[0] == "flaky"}
        self.reuses_ids = rng.random() < 0.4
        self.outage_at = rng.choice([None, None, 2, 3])
        self.begin()

    def __str__(self):
        return f"{self.messages}, reuses ids: {self.reuses_ids}, outage at: {self.outage_at}"

    def begin(self):
        Script.now, self._asked = self, 0

    def bare(self):
        World.now.flaky.clear()  # The model asks until a call works.
        for tool, what in (call for message in self.messages for call in message):
            if tool != "look":
                World.now.do(tool, what)

    def next_calls(self, answers):
        """Each is an id, a tool and its arguments."""
        self._asked += 1
        if self._asked == self.outage_at:
            raise Outage
        assert self._asked < 60, f"The model gets nowhere: {answers}"
        if refusal := re.search(r"Not executed \((?!similar)(\w+)", " ".join(answers)):
            raise GaveUp(refusal[1])
        # An answer counts even if it is another's word for word. A call that the model was only shown counts once.
        results = [found for answer in answers if (found := _RESULT.match(answer))]
        shown = {found[0]: found for answer in answers if "(similar)" in answer and (found := _RESULT.search(answer))}
        results += [found for text, found in shown.items() if text not in {result[0] for result in results}]
        have = Counter((found[1], int(found[2])) for found in results)
        for message in self.messages:
            lacking, have = Counter(message) - have, have - Counter(message)
            if lacking:
                return [self._call(place, *call) for place, call in enumerate(lacking.elements())]
        return []

    def _call(self, place, tool, what):
        wording = {"text": f"In other words, {World.now.life}"} if tool in ("mail", "put") else {}
        return f"call_{place}" if self.reuses_ids else f"call_{self._asked}_{place}", tool, {"what": what, **wording}
