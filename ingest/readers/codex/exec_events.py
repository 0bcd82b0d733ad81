"""What `codex exec --json` prints: an item when it starts and when it ends, with no times and no prompt."""

from collections.abc import Iterator
from dataclasses import replace

from ingest.readers import fields
from ingest.readers.codex import reports
from ingest.readers.log import Call, Log, LogItem, Usage, identity
from ingest.talk import Talk
from ledger.core.json_text import Json, canonical, finite, sha256
from ledger.jsonio.files import Source

NAME = "codex-exec"

_ITEM_EVENTS = ("item.started", "item.updated", "item.completed")


class _Thread:
    """One run of the command. Each numbers its items from 0, even if it resumes a thread, so ids name no call."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.entries: list[LogItem] = []
        self._talk = Talk()
        self._started: set[str] = set()
        self._first_words = ""

    def hear(self, item: Json, *, is_complete: bool) -> None:
        kind, said = reports.kind_of(item), fields.text(item.get("text"))
        if not reports.is_call(item):
            if is_complete and kind in ("agent_message", "assistant_message"):
                self._talk, self._first_words = self._talk.after_model(said), self._first_words or said
            elif is_complete and kind == "reasoning":
                self._talk = self._talk.after_model(thought=said)
            return
        call = reports.call(item, None)
        if kind == "web_search" and not (is_complete or item.get("query")):  # It starts before it has its query.
            return
        if call.id not in self._started:
            self.entries.append(replace(call, talk=self._talk))
        self._started.add(call.id)
        if is_complete:
            self._started.remove(call.id)
            self.entries.append(reports.result(item, None))
            self._talk = self._talk.after_result()

    def logs(self) -> Iterator[Log]:
        if first := next((entry for entry in self.entries if isinstance(entry, Call)), None):
            name = self.name or sha256(canonical(finite(identity(first))))[:16]
            labels = {"source": NAME} | ({"session": self.name} if self.name else {})
            yield Log(f"{NAME}-{name}", fields.title(self._first_words), "codex", labels, self.entries)


def detect(source: Source) -> bool:
    kinds = ((fields.word(record.get("type")), record) for record in source.first_records)
    return any(kind == "thread.started" or (kind in _ITEM_EVENTS and "item" in record) for kind, record in kinds)


def read(source: Source) -> Iterator[Log]:
    thread = _Thread("")
    for number, record in source.records():
        kind = fields.word(record.get("type"))
        if kind == "thread.started":
            yield from thread.logs()
            thread = _Thread(fields.identifier(record.get("thread_id")))
        elif kind == "turn.completed":
            usage = fields.members(record.get("usage"))
            output = fields.count(usage.get("output_tokens"))
            if tokens := fields.count(usage.get("input_tokens")) + output:
                thread.entries.append(Usage(tokens, output))
        elif kind in _ITEM_EVENTS:
            if reports.kind_of(item := fields.members(record.get("item"))):
                thread.hear(item, is_complete=kind == "item.completed")
            else:
                source.report(number, "Its `item` must be an object with a `type`.")
    yield from thread.logs()
