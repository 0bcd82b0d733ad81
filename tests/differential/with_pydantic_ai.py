"""An agent of Pydantic AI, with a scripted model."""

import asyncio
import functools

from pydantic_ai import (
    Agent,
    ApprovalRequired,
    DeferredToolRequests,
    ModelMessagesTypeAdapter,
    ModelResponse,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    UsageLimits,
)
from pydantic_ai.messages import repair_messages
from pydantic_ai.models.function import FunctionModel

from tests.client.adapters.with_pydantic_ai import answers_in
from tests.differential.scripts import Outage, Script, tools_for


class Saved:
    """The history as the model last had it, and with its answer."""

    asked = answered = None


async def _respond(messages, info):
    Saved.asked = Saved.answered = ModelMessagesTypeAdapter.dump_json(messages)
    calls = [ToolCallPart(name, args, call) for call, name, args in Script.now.next_calls(answers_in(messages))]
    return ModelResponse(calls or [TextPart("Done.")])


@functools.cache
def _agent(log, pauses):
    functions = tools_for(log)
    approved = functions.pop("approved")

    def asking(ctx: RunContext, what: int) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return approved(what)

    tools = [*functions.values(), Tool(asking, name="approved", requires_approval=pauses == "before the tool")]
    capabilities = [log.pydantic_ai(reads=["look"])]
    output = [str, DeferredToolRequests]
    return Agent(FunctionModel(_respond), tools=tools, capabilities=capabilities, output_type=output)


class PydanticAgent:
    skipped_to_equal_calls = False

    def __init__(self, rng, kit, first_key):
        self.kit, self.script = kit, Script(rng)
        self.flaky, self.bare = self.script.flaky, self.script.bare
        self.pauses = rng.choice(["in the tool", "before the tool"])
        self.resumes = rng.choice(
            ["afresh", "from its request", "from its calls", "with a new message", "from a pause"]
        )
        self.answers_in_next_turn = self.resumes != "afresh" and rng.random() < 0.5
        self.agent = _agent(kit.new_log(f"pydantic, {self.pauses}"), self.pauses)

    def __str__(self):
        return f"A Pydantic AI agent {self.resumes, self.pauses, self.answers_in_next_turn}: {self.script}"

    def begin(self, run):
        self._run, self._turn, self._paused = run, 1, None
        Saved.asked = Saved.answered = None
        self.script.begin()

    def attempt(self):
        return asyncio.run(self._attempt())

    async def _attempt(self):
        given = self._after_a_crash()
        while True:
            async with self.kit.log.run(self._run, turn=self._turn):
                try:
                    result = await self._invoke(given)
                except Outage:
                    result = await self._invoke({"message_history": _loaded(Saved.asked)})
            if not isinstance(result.output, DeferredToolRequests):
                return
            self._paused = result.all_messages_json(), result.output.build_results(approve_all=True)
            given = self._approved()
            self._turn += self.answers_in_next_turn

    def _after_a_crash(self):
        if self.resumes == "from a pause" and self._paused:
            return self._approved()
        if self.resumes in ("afresh", "from a pause") or not Saved.asked:
            return {"user_prompt": "Go."}
        if self.resumes == "with a new message":
            return {"user_prompt": "Go on.", "message_history": repair_messages(_loaded(Saved.answered))}
        return {"message_history": _loaded(Saved.asked if self.resumes == "from its request" else Saved.answered)}

    def _approved(self):
        return {"message_history": _loaded(self._paused[0]), "deferred_tool_results": self._paused[1]}

    async def _invoke(self, given):
        async with self.agent.iter(**given, usage_limits=UsageLimits(request_limit=None)) as nodes:
            async for node in nodes:
                if Agent.is_call_tools_node(node) and node.tool_call_results is None:
                    Saved.answered = nodes.all_messages_json()
        return nodes.result


def _loaded(history):
    return ModelMessagesTypeAdapter.validate_json(history)
