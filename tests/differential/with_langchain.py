"""Programs that run in LangGraph: an agent with a scripted model, and plain code in the nodes of a graph."""

import asyncio
import functools
import itertools
from contextlib import suppress
from typing import TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.types import Command, Send, interrupt

from tests.differential.plain import Interpreter, Writer
from tests.differential.scripts import Outage, Script, tools_for

_threads = itertools.count()


class Model(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        asked = Script.now.next_calls([message.text for message in messages if message.type == "tool"])
        calls = [{"id": call, "name": name, "args": args} for call, name, args in asked]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else "Done.", tool_calls=calls))])


@functools.cache
def _agent(log, pauses):
    functions = tools_for(log)
    middleware = [log.langchain(reads=["look"])]
    if pauses == "in the tool":
        approved = functions["approved"]

        @functools.wraps(approved)
        def asking(what: int) -> str:
            interrupt("May I?")
            return approved(what)

        functions["approved"] = asking
    else:
        middleware.insert(0, HumanInTheLoopMiddleware({"approved": True}))
    tools = [tool(function, description="A tool.") for function in functions.values()]
    return create_agent(Model(), tools, middleware=middleware, checkpointer=InMemorySaver())


class InLangGraph:
    """Each pause ends the block, and the next block goes on with the person's answer."""

    skipped_to_equal_calls = False

    def begin(self, run):
        self._run, self._turn, self._has_begun = run, 1, False
        self._new_thread()

    def _new_thread(self):
        self.graph.checkpointer.delete_thread(getattr(self, "_thread", ""))
        self._thread = str(next(_threads))
        self._config = {"configurable": {"thread_id": self._thread}}

    def attempt(self):
        if self.resumes == "afresh":
            self._new_thread()
        is_saved = bool(self.graph.get_state(self._config).values)
        given = self.first if not is_saved or self.resumes == "with a new message" else None
        while True:
            with self.kit.log.run(self._run, turn=self._turn):
                while True:
                    with suppress(Outage):
                        pauses = self._invoke(given).get("__interrupt__")
                        break
                    given = None
            if not pauses:
                return
            given = Command(resume={pause.id: _approval(pause.value) for pause in pauses})
            self._turn += self.answers_in_next_turn

    def _invoke(self, given):
        if self.is_async:
            return asyncio.run(self.graph.ainvoke(given, self._config, durability=self.durability))
        return self.graph.invoke(given, self._config, durability=self.durability)


def _approval(asked):
    return {"decisions": [{"type": "approve"}] * len(asked["action_requests"])} if isinstance(asked, dict) else "yes"


class LangChainAgent(InLangGraph):
    first = {"messages": "Go."}

    def __init__(self, rng, kit, first_key):
        self.kit, self.script = kit, Script(rng)
        self.flaky, self.bare = self.script.flaky, self.script.bare
        self.pauses = rng.choice(["in the tool", "in a middleware"])
        self.resumes = rng.choice(["afresh", "from its checkpoint", "from its checkpoint", "with a new message"])
        self.answers_in_next_turn = self.resumes != "afresh" and rng.random() < 0.5
        self.durability, self.is_async = rng.choice(["sync", "async"]), rng.random() < 0.25
        self.graph = _agent(kit.new_log(self.pauses), self.pauses)

    def __str__(self):
        how = self.resumes, self.pauses, self.answers_in_next_turn, self.durability, self.is_async
        return f"A LangChain agent {how}: {self.script}"

    def begin(self, run):
        super().begin(run)
        self.script.begin()


class State(TypedDict):
    node: int


class Nodes(InLangGraph):
    """Bare, it is its statements in a row: a node that is replayed after a pause is to repeat none of them."""

    first, durability, is_async = {"node": 0}, "sync", False

    def __init__(self, rng, kit, first_key):
        writer = Writer(rng, first_key)
        self.kit, self.flaky = kit, writer.flaky
        self.nodes = [(writer.block(2), rng.random() < 0.4, writer.block(1, 2)) for _ in range(rng.randint(1, 2))]
        self.resumes = rng.choice(["afresh", "from its checkpoint", "from its checkpoint"])
        self.answers_in_next_turn = False
        self.clicks, self.is_nested = rng.choice([0, 0, 3]), rng.random() < 0.3
        graph = StateGraph(State).add_node("work", self._work).add_node("click", self._click).set_entry_point("work")
        last = [Send("click", {}) for _ in range(self.clicks)]
        graph.add_conditional_edges("work", lambda state: "work" if state["node"] < len(self.nodes) else last)
        if self.is_nested:
            graph = StateGraph(State).add_node("inner", graph.compile()).set_entry_point("inner")
        self.graph = graph.compile(InMemorySaver())

    def _click(self, _):
        Interpreter(self.kit.plain).call("click", 0)

    def __str__(self):
        return f"Nodes, {self.resumes, self.clicks, self.is_nested}: {self.nodes}"

    def _work(self, state):
        before, pauses, after = self.nodes[state["node"]]
        interpreter = Interpreter(self.kit.plain)
        interpreter.run(before)
        if pauses:
            interrupt("May I?")
        interpreter.run(after)
        return {"node": state["node"] + 1}

    def bare(self):
        statements = [statement for before, _, after in self.nodes for statement in (*before, *after)]
        Interpreter().run(statements + [("call", "click", 0)] * self.clicks)
