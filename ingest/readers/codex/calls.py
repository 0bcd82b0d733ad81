"""Pairs a rollout's calls with what became of them, which may be told by an output, a report or a later poll."""

from collections.abc import Iterator
from dataclasses import replace

from afterlog_client.outcomes import Ending
from ingest.readers import fields, responses
from ingest.readers.codex import outputs, reports, scripts
from ingest.readers.log import Call, LogItem, Result, Script
from ingest.talk import Talk
from ledger.core.json_text import Json

_POLLS = ("write_stdin", "wait")
_ALSO_AN_ITEM = ("web_search", "image_generation")  # The model's own item tells of these, under no id or another.


class Calls:
    def __init__(self) -> None:
        self._scripts = scripts.Scripts()
        self._made: set[tuple[str, float | None]] = set()
        self._tools: dict[str, str] = {}  # Of every call that the model made, by its id.
        self._unanswered: dict[str, Result | None] = {}  # Each with its report, if that has come.
        self._inner: set[str] = set()  # Calls that are known by their reports alone.
        self._polled: dict[str, str] = {}  # Processes, by the call that asks after one.
        self._processes: dict[str, str] = {}  # The call that started each.
        self._running: dict[str, Result] = {}  # By call.

    def made(self, call: Call, item: Json) -> Iterator[LogItem]:
        if call.id and ((call.id, call.at) in self._made or call.id in self._inner):  # A resume may write it again.
            return
        self._made.add((call.id, call.at))
        self._tools[call.id] = call.tool
        if scripts.is_script(call):
            self._scripts.begin(call)
            return
        yield call
        if result := responses.hosted_result(item, call.at):
            yield result
            return
        self._unanswered[call.id] = None
        if call.tool in _POLLS:
            args = fields.members(call.args)
            self._polled[call.id] = fields.identifier(args.get("session_id", args.get("cell_id")))

    def reported(self, item: Json, at: float | None, talk: Talk | None) -> Iterator[LogItem | Script]:
        kind = reports.kind_of(item)
        self._scripts.reports_commands |= kind in ("command_execution", "user_message")
        if not reports.is_call(item) or kind in _ALSO_AN_ITEM:
            return
        result = reports.result(item, at)
        if result.call in self._unanswered:
            self._unanswered[result.call] = result
        elif result.call in self._running:
            del self._running[result.call]
            yield result
        elif not result.call or not (result.call in self._tools or result.call in self._inner):
            self._inner.add(result.call)
            yield from self._scripts.add(replace(reports.call(item, at), talk=talk), result)

    def answered(self, item: Json, at: float | None) -> Iterator[LogItem | Script]:
        result = responses.result(item, at)
        if responses.is_of_hosted(item) or (result.call and result.call in self._inner):
            return
        if fields.word(item.get("type")).removesuffix("_output") in (*responses.NAMED, "local_shell_call"):
            result = replace(result, ending=outputs.ending(self._tools.get(result.call, ""), result.value))
        report = self._unanswered.pop(result.call, None)
        if result.call in self._polled:
            yield from self._after_poll(self._polled.pop(result.call), result)
        elif report and report.ending != Ending.NO_WORD:
            yield replace(result, ending=report.ending)
        elif result.ending == Ending.BACKGROUND:
            self._processes[outputs.running(result.value)] = result.call  # A resumed session numbers them afresh.
            self._running[result.call] = result
        else:
            yield from self._ended(result)

    def rest(self) -> Iterator[LogItem | Script]:
        """What is known of the calls that are still open where the log ends."""
        for result in (*filter(None, self._unanswered.values()), *self._running.values()):
            yield from self._ended(result)
        yield from self._scripts.rest()

    def _after_poll(self, process: str, poll: Result) -> Iterator[LogItem | Script]:
        """A poll that finds its process running or killed has itself done what it was asked."""
        ending = outputs.of_process(poll.value)
        is_abandoned = "aborted" in outputs.header(poll.value)
        yield poll if poll.ending.is_final or is_abandoned else replace(poll, ending=Ending.SUCCEEDED)
        if ending and not is_abandoned and (started := self._running.pop(self._processes.pop(process, ""), None)):
            yield from self._ended(replace(poll, call=started.call, ending=ending))

    def _ended(self, result: Result) -> Iterator[LogItem | Script]:
        if result.call in self._scripts:
            yield from self._scripts.end(result)
        else:
            yield result
