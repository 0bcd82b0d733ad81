"""One `tools/call`, from its intent to its receipt."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from afterlog_client.attempt import Attempt, pause_asked
from afterlog_client.calls.declarations import Repeat
from afterlog_client.connection.transport import Json
from afterlog_client.errors import AfterlogError, Halted, Stopped, Unavailable
from afterlog_client.frameworks import Framework
from afterlog_client.mcp import results, runs
from afterlog_client.mcp.catalogue import Ask
from afterlog_client.mcp.declaring import Declared, Misconfigured
from afterlog_client.mcp.messages import PROGRESS, Message
from afterlog_client.mcp.proxy import Proxy
from afterlog_client.mcp.runs import Ledger, NotNow, Run
from afterlog_client.outcomes import Ending

logger = logging.getLogger("afterlog_client")

Say = Callable[[Message], Awaitable[bool]]
"""Sends the host a message, and says whether it went out."""

SILENT_WAIT = 45.0  # Seconds, for a host that takes no progress notifications. Many give a call 60.
PROGRESS_SECONDS = 2.0
WITHHELD_SECONDS = 600.0
# Progress must rise, and the server's own follows ours.
_PROGRESS_STEP = 1e-9
_IN_DOUBT = "It may or may not have happened. Do not repeat it, or do it another way, until that has been settled."


class ToolCall:
    def __init__(
        self, proxy: Proxy, ledger: Ledger, own: Run, request: Message, say: Say, repeat: Repeat | None
    ) -> None:
        """`own` is its session's run, and `repeat` its tool's default."""
        self.request = request
        self.options = proxy.config.tool(request.params["name"])
        self.progress = 0.0
        self.is_sent = False
        self.is_told = False
        """The proxy has answered in the server's place, so the host takes no other answer."""
        self._proxy, self._ledger, self._own, self._say = proxy, ledger, own, say
        self._repeat = repeat
        self._declared: Declared
        self._run: Run | None = None
        self._attempt: Attempt | None = None
        self._answer: Json = {}
        self._receipt: Ending | None = None
        self._given_up = asyncio.Event()

    @property
    def _step(self) -> tuple[str, str]:
        return self._attempt.run if self._attempt else "", self._answer.get("step", "")

    @property
    def is_write(self) -> bool:
        return self._declared.is_write

    @property
    def is_running(self) -> bool:
        return "try" in self._answer and self._receipt is None

    async def admit(self, ask: Ask) -> bool:
        """Whether to send it to the server. If not, the host has been answered."""
        try:
            return await self._admit(ask)
        except (Misconfigured, RecursionError) as fault:
            return await self.refuse(str(fault))
        except Exception as fault:
            logger.exception("A call could not be guarded")
            self._leave()
            return await self.refuse(f"afterlog-mcp could not guard it: {type(fault).__name__}.")

    async def _admit(self, ask: Ask) -> bool:
        listed = await self._proxy.catalogue.find(self.request.params["name"], ask)
        self._declared = Declared(self.request, self.options, listed, self._repeat)
        answer = self._answer = await self._decision()
        if answer["decision"] == "go" and not self._given_up.is_set():
            self.is_sent = True
            return True
        if answer["decision"] == "go":
            self._settle(Ending.REFUSED, error="Not executed: the call was cancelled.")
        elif answer["decision"] == "done":
            self._receipt = Ending.SUCCEEDED
            await self._replay(answer, needs_structure="outputSchema" in listed)
        elif not self._given_up.is_set():
            await self._say(results.told(self.request, _refusal(answer)))
        self._leave()
        return False

    async def refuse(self, why: str) -> bool:
        await self._say(results.told(self.request, f"Not executed (invalid). {why}"))
        return False

    async def answered(self, answer: Message, deliver: Callable[[], Awaitable[bool]]) -> None:
        """`deliver` gives the host the message that holds this answer."""
        ending = results.ending(answer)
        self._proxy.overdue.discard(self._step)
        if ending is Ending.SUCCEEDED and not (self._receipt and self._receipt.is_final):
            # The receipt comes second. A process that is killed in between leaves an orphan, and never a result that
            # the ledger takes for delivered.
            is_seen = False
            try:
                is_seen = await deliver() and not (self._given_up.is_set() or self._proxy.is_closing)
            finally:
                self._settle(ending, **self._declared.success(answer.result), seen=is_seen)
            return
        if ending is Ending.ERROR and self.options.on_error == "orphaned":
            ending = Ending.NO_WORD
        # The error of a call that was cut off does not say how far it had got.
        if self._receipt is None:
            self._settle(ending, error=self._declared.error(results.words(answer)) or None)
        await deliver()

    def for_the_model(self, failure: Message) -> Message:
        """In place of an error of the transport, which hosts keep from the model."""
        why = results.words(failure)
        if failure.failure is Ending.REFUSED:
            return results.told(self.request, f"Not executed. {why}")
        return results.told(self.request, f"{why} {_IN_DOUBT}" if self._declared.is_write else why)

    async def time_out(self) -> None:
        """The server is left to go on, since its answer would still settle the step."""
        if not self.is_running:  # It has just answered.
            return
        self.is_told = True
        self._proxy.overdue.add(self._step)
        failure = self.request.failed(Ending.TIMED_OUT, f"the server gave no answer in {self.options.timeout:g} s.")
        self.give_up(results.words(failure), Ending.TIMED_OUT)
        await self._say(self.for_the_model(failure))

    def give_up(self, why: str, ending: Ending = Ending.CUT_OFF) -> None:
        """The host will not have the answer."""
        self._given_up.set()
        if self.is_running:
            self._settle(ending, error=why)

    def hang_up(self) -> None:
        """The call goes on, but a retry must now wait for its answer and not be taken for a repeat."""
        if self.is_running:
            self._lose()
        self._given_up.set()

    def cancel(self) -> None:
        """It may have crossed the answer, which the host then ignores."""
        has_crossed = self._receipt is Ending.SUCCEEDED and not self._given_up.is_set()
        self.give_up("The host cancelled the call.")
        if has_crossed:
            self._lose()

    async def _replay(self, done: Json, *, needs_structure: bool) -> None:
        replay, withheld = results.replayed(self.request, done, needs_structure=needs_structure), self._proxy.withheld
        if results.ending(replay) is not Ending.SUCCEEDED:
            # A host may retry any error, so for a while this one does not count as seen.
            if time.monotonic() - withheld.setdefault(self._declared.print, time.monotonic()) < WITHHELD_SECONDS:
                done["detail"] = "It was made earlier, and will not be made again now. Go on without it."
                self._lose()
                await self._say(results.replayed(self.request, done, needs_structure=needs_structure))
                return
            del withheld[self._declared.print]
        if self._given_up.is_set() or not await self._say(replay):
            self._lose()

    async def _decision(self) -> Json:
        began, told = time.monotonic(), 0.0
        while (answer := await self._intent())["decision"] == "wait":
            if (left := began + self._patience(answer) - time.monotonic()) <= 0 or self._proxy.is_closing:
                break
            if self.request.progress_token is not None and time.monotonic() - told > PROGRESS_SECONDS:
                told, self.progress = time.monotonic(), self.progress + _PROGRESS_STEP
                about = {"progressToken": self.request.progress_token, "progress": self.progress}
                await self._say(Message.of(method=PROGRESS, params=about | {"message": _awaited(answer)}))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._given_up.wait(), min(left, pause_asked(answer)))
                break
        return answer

    def _patience(self, answer: Json) -> float:
        if answer.get("reason") == "unavailable":
            return runs.PATIENCE
        # Whatever a dead process has left running is an orphan after one lease.
        seconds = self._proxy.config.approval_wait if answer.get("approval") else 2 * self._ledger.lease
        return seconds if self.request.progress_token is not None else min(seconds, SILENT_WAIT)

    async def _intent(self) -> Json:
        tool = self.request.params["name"]
        is_optional = not (self._declared.is_write or any(fnmatchcase(tool, one) for one in self._ledger.gated))
        try:
            if is_optional and self._ledger.outbox.transport.seems_down:
                return {"decision": "go"}
            run, attempt = await self._enter()
            answer = await asyncio.to_thread(self._send, attempt, is_optional=is_optional)
        except NotNow as refusal:
            return refusal.answer
        except (Stopped, Halted) as stop:
            if stop.reason == "fenced" and self._run and self._attempt:
                await self._run.drop(self._attempt)
                self._leave()
                return {"decision": "wait", "reason": "fenced", "detail": stop.detail, "retry_after": 0.01}
            return {"decision": "stop", "reason": stop.reason, "detail": stop.detail}
        except Unavailable as error:
            logger.warning("%s", error)
            detail = "The ledger that guards this tool cannot be reached."
            return (
                {"decision": "go"} if is_optional else {"decision": "wait", "reason": "unavailable", "detail": detail}
            )
        except (AfterlogError, OSError) as error:
            logger.warning("The ledger refused a call of %s: %s", tool, error)
            return {"decision": "stop", "reason": "rejected", "detail": f"The ledger refused to record it: {error}"}
        (run.awaited.add if answer.get("approval") else run.awaited.discard)(answer.get("step", ""))
        return answer

    def _send(self, attempt: Attempt, *, is_optional: bool) -> Json:
        if self._declared.is_write:
            attempt.catch_up(Framework())
        return attempt.send("intent", self._declared.intent, optional=is_optional)

    async def _enter(self) -> tuple[Run, Attempt]:
        if not (self._run and self._attempt):
            run = self._proxy.named_run(self.request) or self._own
            try:
                self._attempt = await run.enter(self._own)
            except NotNow:
                if self._declared.is_write:
                    raise
                run = self._own.aside  # A model may need a read to find out what happened.
                self._attempt = await run.enter(run)
            self._run = run
        return self._run, self._attempt

    def _settle(self, ending: Ending, **fields: Any) -> None:
        self._receipt = ending
        if self._attempt and "try" in self._answer:
            self._attempt.receipt(self._answer["step"], ending.outcome, self._answer["try"], **fields)
        self._leave()

    def _lose(self) -> None:
        """The attempt tells the ledger before its next write. Other sessions should not have to wait for that."""
        self._given_up.set()
        if self._attempt and self._declared.is_write:
            self._attempt.lose(lambda: self._answer["step"])
            asyncio.get_running_loop().run_in_executor(None, _catch_up_if_possible, self._attempt)

    def _leave(self) -> None:
        if run := self._run:
            self._run = None
            run.leave()


def _catch_up_if_possible(attempt: Attempt) -> None:
    with suppress(AfterlogError, Halted):
        attempt.catch_up(Framework())


def _awaited(answer: Json) -> str:
    if answer.get("approval"):
        return f"It waits for a person's approval at {answer.get('url')}"
    return str(answer.get("detail", "")).strip()


def _refusal(answer: Json) -> str:
    if answer.get("approval"):
        then = "Tell the user. When it is approved, call this tool again with exactly the same arguments."
        return f"Not executed (approval). {_awaited(answer)} {then}"
    return f"Not executed ({answer.get('reason')}). {_awaited(answer)}"
