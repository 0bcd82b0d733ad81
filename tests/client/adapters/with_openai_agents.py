"""A real OpenAI Agents SDK agent whose model follows a script. Each turn of a script is a list of (tool, arguments).

A text in that list is what the model says.
"""

import asyncio
import uuid

from agents import Agent, Runner, Usage, function_tool, set_trace_processors, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

set_tracing_disabled(True)
set_trace_processors([])


class Model(ScriptedModel):
    @property
    def answers(self):
        return [str(item["output"]) for item in self.calls[-1].input if item.get("type") == "function_call_output"]

    @property
    def prompt(self):
        return self.calls[-1].system_instructions


def scripted(turns):
    steps = [
        [
            assistant_message(one) if isinstance(one, str) else function_call(*one, call_id=uuid.uuid4().hex)
            for one in turn
        ]
        for turn in turns
    ]
    usage = Usage(requests=1, input_tokens=7, output_tokens=3, total_tokens=10)
    return Model([*steps, [assistant_message("Done.")]], default_usage=usage)


def converse(log, functions, turns, **options):
    model = scripted(turns)
    agent = Agent("tester", instructions="Be brief.", model=model, tools=list(map(function_tool, functions)))
    asyncio.run(Runner.run(log.openai_agents(agent, **options), "Go."))
    return model
