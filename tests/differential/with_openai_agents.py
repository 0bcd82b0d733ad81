"""An agent of the OpenAI Agents SDK, with a scripted model."""

import asyncio
import functools

from agents import Agent, Model, ModelResponse, Runner, RunState, Usage, function_tool, set_tracing_disabled
from agents.testing import assistant_message, function_call

from tests.differential.scripts import Outage, Script, tools_for

set_tracing_disabled(True)


class Scripted(Model):
    conversation = None
    stream_response = None

    async def get_response(self, system_instructions, input, *_, **__):  # noqa: A002
        Scripted.conversation = list(input)
        answers = [str(item["output"]) for item in input if item.get("type") == "function_call_output"]
        calls = [function_call(name, args, call_id=call) for call, name, args in Script.now.next_calls(answers)]
        return ModelResponse(calls or [assistant_message("Done.")], Usage(), None)


@functools.cache
def _agent(log):
    tools = [function_tool(function, needs_approval=name == "approved") for name, function in tools_for(log).items()]
    return log.openai_agents(Agent("tester", model=Scripted(), tools=tools), reads=["look"])


class OpenAiAgent:
    """Its checkpoint is the conversation as the model last had it, or the state that was saved at a pause."""

    skipped_to_equal_calls = False

    def __init__(self, rng, kit, first_key):
        self.kit, self.script = kit, Script(rng)
        self.script.reuses_ids = False  # The SDK takes a call with a used id for a replay.
        self.flaky, self.bare = self.script.flaky, self.script.bare
        self.resumes = rng.choice(["afresh", "from its conversation", "from its last pause"])
        self.answers_in_next_turn = self.resumes != "afresh" and rng.random() < 0.5
        self.agent = _agent(kit.new_log("openai"))

    def __str__(self):
        return f"An OpenAI agent {self.resumes, self.answers_in_next_turn}: {self.script}"

    def begin(self, run):
        self._run, self._turn, self._paused, Scripted.conversation = run, 1, None, None
        self.script.begin()

    def attempt(self):
        return asyncio.run(self._attempt())

    async def _attempt(self):
        given = {"from its conversation": Scripted.conversation}.get(self.resumes) or "Go."
        if self.resumes == "from its last pause" and self._paused:
            given = await self._approved()
        while True:
            async with self.kit.log.run(self._run, turn=self._turn):
                result = await self._invoke(given)
            if not result.interruptions:
                return
            self._paused = result.to_state().to_json()
            given = await self._approved()
            self._turn += self.answers_in_next_turn

    async def _invoke(self, given):
        try:
            return await Runner.run(self.agent, given, max_turns=60)
        except Outage:
            return await Runner.run(self.agent, Scripted.conversation, max_turns=60)

    async def _approved(self):
        state = await RunState.from_json(self.agent, self._paused)
        for pause in state.get_interruptions():
            state.approve(pause)
        return state
