"""Codex's rollouts: the items sent to and from the model, between events meant for its interface."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby

from ingest.readers import fields, responses
from ingest.readers.codex import reports
from ingest.readers.codex.calls import Calls
from ingest.readers.log import Call, LogItem, Script, Session, Usage
from ingest.talk import Talk
from ledger.core.json_text import Json, sha256
from ledger.jsonio.files import Source

NAME = "codex"

_WRAPPERS = ("session_meta", "response_item", "event_msg", "turn_context")
_IDE_REQUEST = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)  # The editor's own notes come before it.
_TIME_ORDERED = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")  # A version 7 UUID, which sorts by its time.
_COPYING_GAP = 0.5  # Seconds. A fork's history is written in one go, and no model answers so soon.


@dataclass(frozen=True)
class _Line:
    number: int
    kind: str
    item: Json
    at: float | None
    session: str = ""
    parent: str = ""
    copied: bool = False  # It happened in the session that this one was forked from.
    talk: Talk | None = None
    is_event: bool = False  # It is for the interface, and no item of the model's.

    @property
    def is_call(self) -> bool:
        return not self.is_event and responses.is_call(self.kind)

    @property
    def is_output(self) -> bool:
        return not self.is_event and responses.is_output(self.kind)


def detect(source: Source) -> bool:
    return any(
        (fields.word(record.get("type")) in _WRAPPERS and "payload" in record) or _is_bare_meta(record)
        for record in source.first_records
    )


def read(source: Source) -> Iterator[Session]:
    for (session, parent), lines in groupby(_placed(_lines(source)), key=lambda line: (line.session, line.parent)):
        yield _session(source, session, parent, _with_talk(lines))


def _is_bare_meta(record: Json) -> bool:
    """Early versions wrote the session's description and its items with no wrapper."""
    return {"id", "timestamp", "instructions"} <= set(record) and not {"type", "messages"} & set(record)


def _lines(source: Source) -> Iterator[_Line]:
    for number, record in source.records():
        item = fields.members(record.get("payload", record))
        meta = fields.word(record.get("type")) == "session_meta" or _is_bare_meta(record)
        if not item and fields.word(record.get("type")) in _WRAPPERS:
            source.report(number, "Its `payload` must be an object.")
        kind = "session_meta" if meta else fields.word(item.get("type"))
        is_event = fields.word(record.get("type")) == "event_msg"
        yield _Line(number, kind, item, fields.moment(record.get("timestamp")), is_event=is_event)


def _placed(lines: Iterable[_Line]) -> Iterator[_Line]:
    """Gives each line its session. A fork opens with a copy of its parent's lines, whose end is not marked."""
    session = parent = ancestor = ""
    copied = dated = False
    last = 0.0
    for line in lines:
        named = fields.identifier(line.item.get("id")) if line.kind == "session_meta" else ""
        turn = fields.identifier(line.item.get("turn_id"))
        soon = line.at is not None and abs(line.at - last) < _COPYING_GAP
        if named and named == ancestor:
            ancestor, copied = fields.identifier(line.item.get("forked_from_id")), True
        elif named and named != session:
            session = named
            parent = ancestor = fields.identifier(line.item.get("forked_from_id"))
            copied, dated = bool(parent), False
        elif copied and _TIME_ORDERED.match(turn) and _TIME_ORDERED.match(session):
            copied = dated = turn < session
        elif not dated and not soon:
            copied = False
        session = session or sha256(ascii(line.item))[:16]
        last = line.at or last
        yield replace(line, session=session, parent=parent, copied=copied)


def _with_talk(lines: Iterable[_Line]) -> Iterator[_Line]:
    """The model's words are taken from its items, which the events only repeat."""
    talk = Talk()
    for line in lines:
        if asked := _prompt(line):
            talk = talk.after_user(_IDE_REQUEST.split(asked, maxsplit=1)[-1])
        elif line.item.get("role") == "assistant":
            talk = talk.after_model(fields.text(line.item.get("content")))
        elif line.kind == "reasoning":
            talk = talk.after_model(thought=responses.reasoning(line.item))
        elif line.is_output or line.kind == "task_started":
            talk = talk.after_result()
        yield replace(line, talk=talk) if line.is_call or line.is_event else line


def _session(source: Source, session: str, parent: str, lines: Iterator[_Line]) -> Session:
    labels = {"session": session, "source": NAME}
    opening, asked = [], ""
    for line in lines:
        if line.is_call or line.is_output or line.is_event:
            opening.append(line)
        if line.copied and line.kind != "session_meta":
            continue
        if cwd := fields.identifier(line.item.get("cwd")):
            labels.setdefault("cwd", cwd)
        if (asked := _prompt(line)) or line.is_call:
            break
    entries = _batched(_entries(source, chain(opening, lines)))
    return Session(f"codex-{session}", fields.title(asked), NAME, labels, entries, parent=parent and f"codex-{parent}")


def _prompt(line: _Line) -> str:
    if line.kind == "user_message":
        return fields.text(line.item.get("message"))
    said = fields.text(line.item.get("content")) if line.item.get("role") == "user" else ""
    return "" if said.lstrip().startswith(("<", "# AGENTS.md")) else said  # Codex sends its context as the user.


def _entries(source: Source, lines: Iterable[_Line]) -> Iterator[LogItem | Script | None]:
    """None stands where a model's message is known to have ended."""
    total, calls = Usage(0), Calls()
    for line in lines:
        if line.kind == "token_count":
            spent, total = _spent(line, total)
            if spent.tokens > 0 and not line.copied:
                yield spent
        elif line.copied:
            continue
        elif line.is_call:
            if call := responses.call(line.item, line.at):
                yield from calls.made(replace(call, talk=line.talk), line.item)
            else:
                source.report_call(line.number, "The call has no `name`.")
        elif line.is_output:
            yield None
            yield from calls.answered(line.item, line.at)
        elif line.kind in ("task_started", "user_message", "turn_aborted"):
            yield None
        elif item := reports.of_event(line.item):
            for entry in calls.reported(item, line.at, line.talk):
                yield from (None, entry)
    yield from calls.rest()


def _spent(line: _Line, before: Usage) -> tuple[Usage, Usage]:
    """What is new in a report, and the total. Reports are cumulative, and repeat."""
    info = fields.members(line.item.get("info"))
    total, last = _usage(info.get("total_token_usage")), _usage(info.get("last_token_usage"))
    if not total.tokens:
        return total, before
    if last.tokens and (not before.tokens or total.tokens < before.tokens):  # It began elsewhere, or has begun again.
        new = last
    else:
        new = Usage(total.tokens - before.tokens, max(0, total.output_tokens - before.output_tokens))
    return replace(new, at=line.at, key=str(total.tokens)), total


def _usage(given: object) -> Usage:
    counts = fields.members(given)
    output = fields.count(counts.get("output_tokens"))
    return Usage(fields.count(counts.get("total_tokens")) or fields.count(counts.get("input_tokens")) + output, output)


def _batched(entries: Iterable[LogItem | Script | None]) -> Iterator[LogItem | Script]:
    """Items carry no message id, but the calls of one message come together, before its usage and any output."""
    for are_calls, group in groupby(entries, key=lambda entry: isinstance(entry, Call)):
        if not are_calls:
            yield from filter(None, group)
            continue
        calls = [call for call in group if isinstance(call, Call)]
        yield from (replace(call, batch=calls[0].id) if len(calls) > 1 else call for call in calls)
