"""Random programs of plain code. A program is a list of statements, each a tuple that begins with its kind."""

import inspect
import itertools
from contextlib import nullcontext, suppress

from afterlog_client import Afterlog, current_run
from tests.differential.world import Declined, World

OPTIONS = {
    "put": {},
    "add": {},
    "mail": {"effect": "irreversible"},
    "click": {"repeat": "execute"},
    "once": {"key": "once:{what}"},
    "cached": {"repeat": "reuse"},
    "stamp": {"match": ["what"]},
    "flaky": {"not_applied": Declined},
    "beside": {"not_applied": Declined},
    "poll": {"repeat": "execute"},
    "outer": {"omit": ["inside"], "not_applied": Declined},
    "look": {"effect": "read"},
}
SKIPPING = ("once", "cached")  # They ask for a repeat to be skipped, so bare they remember by themselves.
UNORDERED = ("flaky", "beside")
IS_FIRST_RELEASE = "repeat" not in inspect.signature(Afterlog).parameters


def body(name):
    def tool(what, at=None, inside=None):
        if inside:
            inside()
        return len(World.now.effects) if name == "look" else World.now.do(name, int(what))

    return tool


def guarded_tools(log):
    def options(name):
        given = {"omit": ["inside"], **OPTIONS[name]}
        return {key: value for key, value in given.items() if not (IS_FIRST_RELEASE and key == "repeat")}

    return {name: log.tool(name=name, **options(name))(body(name)) for name in OPTIONS}


class Writer:
    """Few tools and arguments, so that many calls are alike."""

    def __init__(self, rng, first_key):
        self.rng, self.flaky = rng, {}
        self._unique, self._first_key = itertools.count(10), first_key

    def call(self):
        tool = self.rng.choice(
            ["put"] * 3 + ["add", "add", "click", "click", "mail", "once", "cached", "stamp", "look"]
        )
        return ("call", tool, self.rng.randrange(3) + self._first_key * (tool == "once"))

    def failing(self, tool="flaky"):
        what = next(self._unique)
        self.flaky[tool, what] = self.rng.choice([1, 1, 2])
        return ("call", tool, what)

    def block(self, most, depth=0):
        return [self.statement(depth) for _ in range(self.rng.randint(1, most))]

    def statement(self, depth):
        rng = self.rng
        kinds = ["loop", "each", "nested", "parallel", "plan", "caught", "retry", "retry batch", "until"]
        kind = "call" if rng.random() < 0.45 + 0.3 * depth else rng.choice(kinds)
        beside = [("call", "beside", rng.randrange(4)) for _ in range(2)]
        return {
            "call": self.call,
            "loop": lambda: ("loop", self.block(2, depth + 1)),
            "each": lambda: ("each", self.block(2, depth + 1)),
            "nested": lambda: ("nested", rng.randrange(3), self.block(2, depth + 1)),
            "parallel": lambda: ("parallel", beside),
            "plan": lambda: ("plan", [self.call() for _ in range(rng.randint(2, 3))]),
            "caught": lambda: ("caught", self.failing(), [self.call()] * rng.randrange(2)),
            "retry": lambda: ("retry", [self.call()] * rng.randrange(2) + [self.failing()]),
            "retry batch": lambda: ("retry batch", [("call", "beside", next(self._unique)), self.failing("beside")]),
            "until": lambda: ("until", next(self._unique)),
        }[kind]()


class Interpreter:
    """Runs statements with guarded tools or, given none, bare. `results` are what the program got."""

    def __init__(self, tools=None):
        self.tools, self.results = tools, []
        self._memory, self._where = {}, ()

    def run(self, statements):
        for kind, *parts in statements:
            getattr(self, kind.replace(" ", "_"))(*parts)

    def within(self, name, statements):
        """A place of its own, as far as the first release can be told so."""
        is_told = self.tools and not IS_FIRST_RELEASE
        with current_run().scope(name) if is_told else nullcontext():
            self._inside(name, statements)

    def _inside(self, place, statements):
        around, self._where = self._where, (*self._where, place)
        try:
            self.run(statements)
        finally:
            self._where = around

    def _arguments(self, tool, what):
        """After a crash a number is spelled another way, and the clock has moved."""
        life = World.now.life
        return {"what": float(what) if life % 2 else what} | ({"at": life} if tool == "stamp" else {})

    def _make(self, tool, what, **more):
        if self.tools:
            return self.tools[tool](**self._arguments(tool, what), **more)
        memo = (tool, what, tool == "cached" and self._where)
        if tool not in SKIPPING or memo not in self._memory:
            self._memory[memo] = body(tool)(what, **more)
        return self._memory[memo]

    def _steps(self, calls):
        return [self.tools[tool].step(**self._arguments(tool, what)) for _, tool, what in calls]

    def call(self, tool, what):
        result = self._make(tool, what)
        if tool != "look":
            self.results.append(result)

    def loop(self, statements):
        self.run(statements * 2)

    def each(self, statements):
        for customer in ("a", "b"):
            self.within(customer, statements)

    def nested(self, what, statements):
        def inside():
            results, self.results = self.results, []
            self._inside(object(), statements)
            self.results = results

        self.results.append(self._make("outer", what, inside=inside))

    def parallel(self, calls):
        made = current_run().parallel(self._steps(calls)) if self.tools else [self._make(*one[1:]) for one in calls]
        self.results += sorted(made)

    def plan(self, calls):
        if self.tools:
            current_run().plan(self._steps(calls))
        self.run(calls)

    def caught(self, call, fallback):
        try:
            self.run([call])
        except Declined:
            self.run(fallback)

    def retry(self, statements):
        for _ in range(3):
            with suppress(Declined):
                return self.run(statements)
        raise AssertionError("No call fails three times.")

    def retry_batch(self, calls):
        """`run.parallel` promises to repeat only what failed."""
        if self.tools:
            return self.retry([("parallel", calls)])
        for call in calls:
            self.retry([call])
        self.results[-len(calls) :] = sorted(self.results[-len(calls) :])
        return None

    def until(self, what):
        for _ in range(50):  # If every call is skipped, it would never end.
            if World.now.effects.count(("poll", what)) < 2:
                self._make("poll", what)


class Plain:
    """After a crash it starts from the top, or goes on from the statement that it has saved."""

    def __init__(self, rng, kit, first_key):
        writer = Writer(rng, first_key)
        self.kit, self.statements, self.flaky = kit, writer.block(4), writer.flaky
        self.resumes = rng.choice(["from the top"] * 3 + ["from its state", "from its state, in scopes"])

    def __str__(self):
        return f"Plain code, {self.resumes}: {self.statements}"

    def _statement(self, interpreter, place):
        if "scopes" in self.resumes:
            interpreter.within(place, [self.statements[place]])
        else:
            interpreter.run([self.statements[place]])

    def bare(self):
        interpreter = Interpreter()
        for place in range(len(self.statements)):
            self._statement(interpreter, place)
        return interpreter.results

    def begin(self, run):
        self._run, self._saved, self._results, self.skipped_to_equal_calls = run, 0, [], False

    def attempt(self):
        interpreter = Interpreter(self.kit.plain)
        if "state" not in self.resumes:
            self._saved, self._results = 0, []
        interpreter.results = [*self._results]
        if self.resumes == "from its state":
            behind, ahead = (
                calls_in(part) for part in (self.statements[: self._saved], self.statements[self._saved :])
            )
            self.skipped_to_equal_calls |= bool(behind & ahead)
        with self.kit.log.run(self._run):
            while self._saved < len(self.statements):
                self._statement(interpreter, self._saved)
                self._saved, self._results = self._saved + 1, [*interpreter.results]
        return interpreter.results


def calls_in(part):
    if isinstance(part, int | str):
        return set()
    own = {part[:3] if part[0] == "call" else part[:2]} if part and part[0] in ("call", "nested") else set()
    return own.union(*map(calls_in, part))
