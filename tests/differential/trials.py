"""Runs one random program bare, guarded, and guarded with a crash at each boundary, and compares the outside world."""

import functools
import importlib.util
import itertools
import logging
import random
from collections import Counter
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from unittest.mock import patch

from afterlog_client import Afterlog, Stopped
from tests.differential import plain, world
from tests.differential.ledgers import InProcess
from tests.differential.scripts import GaveUp
from tests.differential.world import Crash, World

KINDS = {
    "plain": "plain.Plain",
    "nodes": "with_langchain.Nodes",
    "langchain": "with_langchain.LangChainAgent",
    "openai": "with_openai_agents.OpenAiAgent",
    "pydantic": "with_pydantic_ai.PydanticAgent",
}
_MIX = ["plain"] * 14 + ["nodes", "langchain", "openai"] * 2
_numbers = itertools.count()


class Violation(AssertionError):
    pass


def kind_of(seed):
    return _MIX[seed % len(_MIX)]


class Kit:
    """The real client, with its tools, before a ledger."""

    def __init__(self, ledger, spool):
        self.ledger = ledger
        self.new_log = functools.cache(lambda _: Afterlog("tester", url=ledger.url, key=ledger.key, spool=spool))
        self.log = self.new_log("plain")
        self.plain = plain.guarded_tools(self.log)


@contextmanager
def kit(ledger=None):
    with ExitStack() as stack:
        if ledger is None:
            ledger = InProcess()
            is_released = not importlib.util.find_spec("afterlog_client.outcomes")  # The first release's uses urllib3.
            pool = "urllib3.connection_from_url" if is_released else "afterlog_client.connection.sockets.Pool"
            stack.enter_context(patch(pool, lambda *_, **__: ledger))
        stack.callback(world.watching())
        logging.disable(logging.CRITICAL)  # A crash leaves tasks behind, and plans have warnings.
        stack.callback(logging.disable, logging.NOTSET)
        yield Kit(ledger, stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))


def try_seed(seed, kit, kind=None):
    """Counts how its runs ended."""
    kind = kind or kind_of(seed)
    module, name = KINDS[kind].split(".")
    make = getattr(importlib.import_module(f"tests.differential.{module}"), name)

    def trial(crashes):
        number = next(_numbers)
        return _Trial(make(random.Random(seed), kit, 100 * number), f"run-{number}", crashes, seed)

    calm = trial(())
    rng, boundaries = random.Random(seed), range(1, calm.boundaries + 1)
    twice = [(first, first + rng.randint(1, 12)) for first in rng.sample(boundaries, min(2, len(boundaries)))]
    crashed = [trial(crashes) for crashes in (*zip(boundaries), *twice)]
    return Counter([(kind, "no fault", calm.ending), *((kind, "crashed", one.ending) for one in crashed)])


class _Trial:
    def __init__(self, program, run, crashes, seed):
        self._program, self._run, self._ledger = program, run, program.kit.ledger
        # A call that fails before a crash may work after it, so the run may go any way that it could have gone bare.
        times = [range(most + 1) if crashes or "Nodes" in str(program) else [most] for most in program.flaky.values()]
        self._allowed = [self._bare(dict(zip(program.flaky, some, strict=True))) for some in itertools.product(*times)]
        self._world = World(program.flaky, crashes)
        try:
            self.ending = self._judge(*self._live())
        except AssertionError as error:
            story = "\n".join(self._ledger.story(run))
            about = f"Seed {seed}, crashes at {crashes}. {program}\n{story}\nBare: {self._allowed[-1]}"
            raise Violation(f"{error}\n{about}\nGuarded: {self._world.effects}") from error
        self.boundaries = self._world.crossed
        self._ledger.forget(run)

    def _bare(self, flaky):
        bare = World(flaky)
        results = self._program.bare()
        return bare.effects, results

    def _live(self):
        self._program.begin(self._run)
        while True:
            try:
                results = self._program.attempt()
            except (Stopped, GaveUp) as stop:
                if not self._world.is_dead:
                    return getattr(stop, "reason", str(stop)), None
            except (Crash, BaseExceptionGroup):
                assert self._world.is_dead
            else:
                status, reason = self._ledger.status(self._run)
                return ("" if status == "completed" else reason or status), results
            self._settle()
            self._ledger.resume(self._run)
            self._world.restart()

    def _settle(self):
        for step in self._ledger.steps(self._run):
            if step["state"] == "orphaned":
                result = self._world.results.get((step["step"], step["try"]))
                self._ledger.repair(self._run, step["step"], "applied" if result else "not_applied", result)

    def _judge(self, refusal, results):
        effects = self._world.effects
        if refusal:
            most = functools.reduce(Counter.__or__, (Counter(bare) for bare, _ in self._allowed))
            if not (extra := Counter(effects) - most) or refusal == "diverged":
                return f"refused: {refusal}"
            problem = f"{list(extra)} happened too often before the run stopped as {refusal}"
        elif any(self._is_like(bare, effects) and _same(theirs, results) for bare, theirs in self._allowed):
            return "as bare"
        else:
            problem = "The run completed, with other effects or results than bare"
        if self._program.skipped_to_equal_calls or self._skipped_its_fallback():
            return "named in the manual: it skipped to equal calls"
        raise AssertionError(problem)

    def _skipped_its_fallback(self):
        """A call that had failed now works, and the program goes on to a call that equals its fallback or its retry."""
        is_whole = any(Counter(bare) == Counter(self._world.effects) for bare, _ in self._allowed)
        return is_whole and self._world.life and any(kind in str(self._program) for kind in ("'caught'", "'retry'"))

    def _is_like(self, bare, effects):
        def order(made):
            return [effect for effect in made if effect[0] not in plain.UNORDERED]

        is_ordered = not hasattr(self._program, "script")
        return Counter(bare) == Counter(effects) and (not is_ordered or order(bare) == order(effects))


def _same(bare, results):
    return bare is None or sorted(bare) == sorted(results)
