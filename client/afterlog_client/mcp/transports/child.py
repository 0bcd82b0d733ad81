"""A server that runs as a child process, on stdio."""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Self

from afterlog_client.mcp.messages import CANCELLED, LARGEST, Id, Message, as_id
from afterlog_client.outcomes import Ending

_EXIT_SECONDS = 1.0
_BROKEN_ANSWER = re.compile(rb'\s*\{(?=.*"(?:result|error)"\s*:).*?"id"\s*:\s*("[^"\\]*"|\d+)', re.DOTALL)


class Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self.end = ""
        self._process, self._input, self._output = process, process.stdin, process.stdout
        self._open: dict[Id | None, Message] = {}
        self._watching = asyncio.create_task(self._watch())

    @classmethod
    async def start(cls, command: Sequence[str]) -> Self:
        """Raises `OSError`."""
        if not (program := shutil.which(command[0])):
            raise FileNotFoundError(f"there is no program {command[0]}.")
        env = {name: value for name, value in os.environ.items() if name != "AFTERLOG_KEY"}
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            program, *command[1:], stdin=pipe, stdout=pipe, env=env, limit=LARGEST
        )
        return cls(process)

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    async def send(self, message: Message) -> None:
        if self._input.is_closing():
            raise ConnectionError(self.end or "the server has closed its input.")
        if message.is_request:
            self._open[message.id] = message
        elif message.method == CANCELLED:
            self._open.pop(as_id(message.params.get("requestId")), None)
        with suppress(ConnectionError):  # Its output ends too, and then every open request fails.
            self._input.write(message.line)
            await self._input.drain()

    async def messages(self) -> AsyncIterator[Message]:
        why = ""
        try:
            while line := await self._output.readline():
                message = Message.from_server(line.rstrip(b"\r\n"))
                yield self._understood(message)
        except ValueError:
            why = f"the server sent a message of over {LARGEST >> 20} MiB, and was stopped."
        await self.close(_EXIT_SECONDS)
        self.end = why or f"the server has exited, with code {self.exit_code}."
        for request in list(self._open.values()):
            yield request.failed(Ending.CUT_OFF, self.end)

    async def close(self, grace: float) -> None:
        self._input.close()
        for seconds, force in ((grace, self._process.terminate), (_EXIT_SECONDS, self._process.kill)):
            try:
                await asyncio.wait_for(self._process.wait(), seconds)
                return
            except TimeoutError:
                with suppress(ProcessLookupError):
                    force()

    async def _watch(self) -> None:
        """A process that the server has left behind may keep its output open, and `wait` would wait for that."""
        while self.exit_code is None:
            await asyncio.sleep(_EXIT_SECONDS)
        await asyncio.sleep(_EXIT_SECONDS)
        self._output.feed_eof()

    def _understood(self, message: Message) -> Message:
        """A line that is no JSON passes, unless it was to be the answer for which a host waits."""
        if message.is_answer:
            self._open.pop(message.id, None)
        elif not message.body and (broken := _BROKEN_ANSWER.match(message.raw)):
            named = Message.from_server(b'{"id":' + broken[1] + b"}").id
            if request := self._open.pop(named, None):
                return request.failed(Ending.NO_WORD, "the server's answer is not JSON.")
        return message
