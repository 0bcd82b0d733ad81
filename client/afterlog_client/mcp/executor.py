"""Carries out undos and probes as calls of the server's own tools."""

import asyncio
import logging
import re
import threading
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from afterlog_client.connection.transport import Json, encode
from afterlog_client.errors import Rejected
from afterlog_client.executor import pull
from afterlog_client.mcp import blanks, results
from afterlog_client.mcp.catalogue import Ask
from afterlog_client.mcp.config import Probe, Tool
from afterlog_client.mcp.declaring import LARGEST_VALUE
from afterlog_client.mcp.messages import CALL, Message
from afterlog_client.mcp.proxy import Proxy
from afterlog_client.mcp.runs import Ledger
from afterlog_client.outcomes import Ending

logger = logging.getLogger("afterlog_client")

Connect = Callable[[], AbstractAsyncContextManager[Ask]]
"""Raises `ConnectionError`."""

POLL_SECONDS = 1.0
_QUOTED = 1_000  # Characters of an answer.


class Executor:
    def __init__(self, proxy: Proxy, connect: Connect) -> None:
        self._proxy = proxy
        self._connect = connect
        self._loop = asyncio.get_running_loop()
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None
        self._handlers = {
            name: [one.tool for one in (tool.undo, tool.probe) if one]
            for name, tool in proxy.config.tools.items()
            if tool.undo or tool.probe
        }

    @property
    def has_work(self) -> bool:
        return bool(self._handlers)

    def start(self) -> None:
        """Does nothing a second time, or if there is nothing that it could do."""
        if (ledger := self._proxy.ledger) and self._handlers and not self._thread:
            self._thread = threading.Thread(target=self._serve, args=[ledger], name="afterlog-executor", daemon=True)
            self._thread.start()

    async def stop(self, patience: float) -> None:
        self._stop.set()
        if self._thread:
            await asyncio.to_thread(self._thread.join, patience)

    def abilities(self) -> Json:
        return {"handlers": self._handlers, "tools": [], "resume": False}

    def handle(self, action: Json) -> Json:
        if action["type"] == "ping":
            return {"outcome": "ok"}
        carry_out = self._undo if action["type"] == "compensate" else self._probe
        return asyncio.run_coroutine_threadsafe(carry_out(action["data"]), self._loop).result()

    def _serve(self, ledger: Ledger) -> None:
        try:
            pull.serve(self, ledger.outbox, ledger.agent, self._stop, POLL_SECONDS)
        except Rejected as refusal:
            logger.error("No undo or probe will be carried out: %s", refusal)

    async def _undo(self, order: Json) -> Json:
        step, call = order["step"], order["call"]
        options = self._proxy.config.tool(step["tool"])
        if not options.undo or options.undo.tool != call["tool"]:
            return {"outcome": "error", "error": f"The configuration of {step['tool']} has no such undo."}
        # MCP has no idempotency key to send with it. After a try in doubt, an error leaves it to a person at once.
        if order["try"] > 1 and not options.undo.idempotent:
            return {"outcome": "error", "error": "An earlier try may have undone it, so it was not sent again."}
        args = call.get("args") or {}
        try:
            if options.undo.needs_result and args == options.undo.args:
                args = blanks.fill(args, step["args"] | {"result": results.value(step.get("result"))})
            elif "result" in blanks.names(args):
                return {"outcome": "error", "error": "The undo has a blank that the configuration no longer has."}
        except blanks.Lacking as lack:
            return {"outcome": "error", "error": f"The undo was not sent: {lack}."}
        answer = await self._call(call["tool"], args, options.timeout)
        ending = results.ending(answer)
        if ending is Ending.SUCCEEDED:
            return {"outcome": "ok", "result": _kept(answer, options)}
        if ending is Ending.AWAITS_APPROVAL:
            return {"outcome": "error", "error": "The server asked for input, and an undo has nobody to give it."}
        is_doubtful = ending is Ending.ERROR and options.on_error == "orphaned"
        return {"outcome": "unknown" if is_doubtful else ending.outcome, "error": _quoted(answer, options)}

    async def _probe(self, order: Json) -> Json:
        step, call = order["step"], order["call"]
        options = self._proxy.config.tool(step["tool"])
        # Nobody approves a probe, so it may only ever be the tool that the configuration names.
        if not options.probe or options.probe.tool != call["tool"]:
            return {"outcome": "unknown", "error": f"The configuration of {step['tool']} has no such probe."}
        answer = await self._call(call["tool"], call.get("args") or {}, options.timeout)
        try:
            verdict = _verdict(options.probe, answer, step["args"])
        except blanks.Lacking as lack:
            return {"outcome": "unknown", "error": f"The probe's answer cannot be judged: {lack}."}
        if verdict == "not_applied" and (order["run"], step["step"]) in self._proxy.overdue:
            return {"outcome": "unknown", "error": "The probe found nothing, but the server still has the call."}
        if verdict == "unknown":
            why = f"Not just one of the probe's conditions holds of its answer: {_quoted(answer, options)}"
            return {"outcome": verdict, "error": why}
        return {"outcome": verdict, "result": _kept(answer, options) if verdict == "applied" else None}

    async def _call(self, tool: str, args: Json, timeout: float) -> Message:
        request, was_sent = Message.of(id=0), False
        try:
            async with asyncio.timeout(timeout), self._connect() as ask:
                await self._proxy.catalogue.find(tool, ask)  # Its schema may ask for headers.
                was_sent = True
                return await ask(CALL, {"name": tool, "arguments": args})
        except OSError as error:
            why = str(error) or f"the server gave no answer in {timeout:g} s."
            return request.failed(Ending.TIMED_OUT if was_sent else Ending.REFUSED, why)


def _verdict(probe: Probe, answer: Message, args: Json) -> str:
    def holds(evidence: str | Json) -> bool:
        if isinstance(evidence, str):
            return bool(re.search(blanks.text(evidence, args, re.escape), results.words(answer)))
        return _has(results.value(answer.result), blanks.fill(evidence, args))

    ending = results.ending(answer)
    is_applied = ending is Ending.SUCCEEDED and holds(probe.applied_if)
    is_not = ending in (Ending.SUCCEEDED, Ending.ERROR) and holds(probe.not_applied_if)  # As in "no such file".
    return "unknown" if is_applied == is_not else "applied" if is_applied else "not_applied"


def _has(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(name in value and _has(value[name], wanted[name]) for name in wanted)
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def _kept(answer: Message, options: Tool) -> Any:
    value = results.value(results.public(answer.result, options.redact, None))
    return value if len(encode(value)) <= LARGEST_VALUE else None


def _quoted(answer: Message, options: Tool) -> str:
    return results.words(Message.of(**results.public(answer.body, options.redact, None)))[:_QUOTED]
