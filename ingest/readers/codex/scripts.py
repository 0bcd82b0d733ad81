"""Code mode, in which the model's one call is a script that calls the tools.

A script's own outcome says nothing of theirs: it completes after a push that failed, and fails after a refund that
went through. Each inner call is reported when it ends, which may be after the script has, and with no link to it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from afterlog_client.outcomes import Ending
from ingest import effects
from ingest.readers.codex.outputs import SHELLS
from ingest.readers.log import Call, LogItem, Result, Script
from ledger.core.enums import Effect

_TOOL = re.compile(r"\btools(?:\.|\[[\"'`])([\w.-]*\w)")


def is_script(call: Call) -> bool:
    return call.tool == "exec" and isinstance(call.args, str)


def _is_reported(tool: str) -> bool:
    return tool in (*SHELLS, "apply_patch") or tool.startswith("mcp__")


@dataclass
class _Open:
    call: Call
    owed: int  # Calls that its source names, less those that have been reported.
    does_more: bool  # It names a tool that may write, and of which no report is to be expected.
    inner: list[LogItem] = field(default_factory=list)
    result: Result | None = None

    def script(self) -> Script:
        has_ended = self.result is not None and self.result.ending.is_final
        is_covered = has_ended and bool(self.inner) and self.owed <= 0 and not self.does_more
        return Script(self.call, self.result, self.inner, is_covered)


class Scripts:
    def __init__(self) -> None:
        self.reports_commands = False  # Not every version of Codex keeps these reports.
        self._running: dict[str, _Open] = {}
        self._owing: list[_Open] = []  # They have completed, and a call of theirs has not.

    def __contains__(self, call: str) -> bool:
        return call in self._running

    def begin(self, call: Call) -> None:
        named = _TOOL.findall(str(call.args))
        others = (tool for tool in named if not _is_reported(tool) and tool != "write_stdin")
        does_more = any(effects.guess(tool) != Effect.READ for tool in others)
        self._running[call.id] = _Open(call, sum(map(_is_reported, named)), does_more)

    def add(self, call: Call, result: Result) -> Iterator[LogItem | Script]:
        """A call that the model did not make itself."""
        latest = next(reversed(self._running.values()), None)
        script = self._owing[-1] if self._owing and not (latest and latest.owed > 0) else latest
        if script is None:
            yield from (call, result)
            return
        script.inner += [replace(call, talk=script.call.talk), result]
        script.owed -= _is_reported(call.tool)
        if script is not latest and script.owed <= 0:
            yield self._owing.pop().script()

    def end(self, result: Result) -> Iterator[Script]:
        script = self._running.pop(result.call)
        script.result = result
        if result.ending == Ending.SUCCEEDED and script.owed > 0 and self.reports_commands:
            self._owing.append(script)
        else:
            yield script.script()

    def rest(self) -> Iterator[Script]:
        for script in self._owing:
            script.result = script.result and replace(script.result, ending=Ending.NO_WORD)
        return (script.script() for script in (*self._owing, *self._running.values()))
