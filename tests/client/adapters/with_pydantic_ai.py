"""A real Pydantic AI agent whose model follows a script. Each turn of a script is a list of (tool, arguments).

A text in that list is what the model says.
"""

import json
import os

from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, RequestUsage, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

os.environ.update(PYDANTIC_AI_NO_BANNER="1", PYDANTIC_AI_NO_VERSION_CHECK="1")


def answers_in(messages):
    parts = (part for message in messages for part in message.parts if isinstance(part, ToolReturnPart))
    return [part.content if isinstance(part.content, str) else part.model_response_str() for part in parts]


class Model(FunctionModel):
    """As some providers do, it numbers the calls of each message from 0."""

    def __init__(self, turns):
        super().__init__(self._respond, stream_function=self._stream)
        self.turns = list(turns)

    async def _respond(self, messages, info):
        self.answers, self.prompt = answers_in(messages), info.instructions
        turn = self.turns.pop(0) if self.turns else ["Done."]
        said = [TextPart(one) for one in turn if isinstance(one, str)]
        calls = [
            ToolCallPart(name, json.dumps(args), f"call_{at}") for at, (name, args) in enumerate(turn[len(said) :])
        ]
        return ModelResponse(said + calls, usage=RequestUsage(input_tokens=7, output_tokens=3))

    async def _stream(self, messages, info):
        for at, part in enumerate((await self._respond(messages, info)).parts):
            if isinstance(part, TextPart):
                yield part.content
            else:
                yield {at: DeltaToolCall(part.tool_name, part.args, tool_call_id=part.tool_call_id)}


def scripted(turns):
    return Model(turns)


def agent_of(log, tools, turns, *, guard=None, capabilities=(), **settings):
    capabilities = [log.pydantic_ai(**guard or {}), *capabilities]
    settings = {"instructions": "Be brief.", "output_type": [str, DeferredToolRequests], **settings}
    return Agent(scripted(turns), tools=tools, capabilities=capabilities, **settings)


def converse(log, functions, turns, **options):
    agent = agent_of(log, functions, turns, guard=options)
    agent.run_sync("Go.")
    return agent.model
