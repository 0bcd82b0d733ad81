"""A real LangChain agent whose model follows a script. Each turn of a script is a list of (tool, arguments).

A text in that list is what the model says.
"""

import asyncio
import uuid

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class Model(BaseChatModel):
    turns: list
    seen: list = []

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.seen = messages
        turn = self.turns.pop(0) if self.turns else []
        said = [one for one in turn if isinstance(one, str)]
        turn = turn[len(said) :]
        calls = [{"name": name, "args": args, "id": uuid.uuid4().hex} for name, args in turn]
        usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
        message = AIMessage("".join(said) if calls else "Done.", tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=message)])

    @property
    def answers(self):
        return [message.text for message in self.seen if message.type == "tool"]

    @property
    def prompt(self):
        return self.seen[0].text


def scripted(turns):
    return Model(turns=list(turns))


def converse(log, functions, turns, *, is_async=False, **options):
    model = scripted(turns)
    tools = [tool(function, description="A tool.") for function in functions]
    agent = create_agent(model, tools, system_prompt="Be brief.", middleware=[log.langchain(**options)])
    if is_async:
        asyncio.run(agent.ainvoke({"messages": "Go."}))
    else:
        agent.invoke({"messages": "Go."})
    return model
