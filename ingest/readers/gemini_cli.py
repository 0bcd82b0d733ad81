"""Gemini CLI's sessions: one JSON document, or lines that write a message again whenever it changes.

A rewind takes messages back, and not what their calls did, so those stay.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter

from afterlog_client.outcomes import Ending
from ingest.readers import endings, fields
from ingest.readers.chats import gemini
from ingest.readers.log import Call, LogItem, Result, Session, Usage
from ingest.talk import Talk
from ledger.core.errors import Invalid
from ledger.core.json_text import Json, canonical, finite, sha256
from ledger.jsonio.files import Source

NAME = "gemini-cli"

_NOT_TYPED = ("<session_context>", "<hook_context>")
_NOTICES = ("info", "error", "warning")


def detect(source: Source) -> bool:
    return any(map(_is_heading, source.first_records))


def read(source: Source) -> Iterator[Session]:
    for session, group in groupby(_messages(source), key=itemgetter(0)):
        messages, opening, asked = ((number, message) for _, number, message in group), [], ""
        for number, message in messages:
            opening.append((number, message))
            if (asked := _typed(message)) or message.get("toolCalls"):
                break
        entries = _Conversation(source).entries(chain(opening, messages))
        yield Session(f"gemini-{session}", fields.title(asked), NAME, {"session": session, "source": NAME}, entries)


def _is_heading(record: Json) -> bool:
    return "sessionId" in record and "projectHash" in record


def _messages(source: Source) -> Iterator[tuple[str, int, Json]]:
    session = fields.identifier(next(filter(_is_heading, source.first_records))["sessionId"])
    for number, record in source.records():
        if _is_heading(record):
            session = fields.identifier(record["sessionId"])
        listed = record if "type" in record else (fields.members(record.get("$set")) or record).get("messages")
        for message in fields.blocks(listed):
            session = session or sha256(ascii(message))[:16]
            yield session, number, message


def _typed(message: Json) -> str:
    said = fields.text(message.get("displayContent") or message.get("content"))
    return said if fields.word(message.get("type")) == "user" and not said.lstrip().startswith(_NOT_TYPED) else ""


class _Conversation:
    """A call is in its message's `toolCalls`, and may be there again as a part of the history for the model."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._asked = ""
        self._talks: dict[str, Talk] = {}  # By message.
        self._counted: set[str] = set()
        self._calls: dict[str, str] = {}  # Each one's id, by its key.
        self._recorded: dict[str, tuple[str, str]] = {}  # The message and the print of each that `toolCalls` has had.
        self._prints: set[str] = set()
        self._settled: set[str] = set()
        self._unread: set[tuple[str, int]] = set()

    def entries(self, messages: Iterable[tuple[int, Json]]) -> Iterator[LogItem]:
        for number, message in messages:
            if fields.word(message.get("type")) in _NOTICES:
                continue
            name = fields.identifier(message.get("id")) or sha256(ascii(message))[:16]
            at = fields.moment(message.get("timestamp"))
            self._hear(name, message)
            tokens = fields.members(message.get("tokens"))
            if (total := fields.count(tokens.get("total"))) and name not in self._counted:
                self._counted.add(name)
                yield Usage(total, fields.count(tokens.get("output")) + fields.count(tokens.get("thoughts")), at, name)
            yield from self._of_records(number, name, fields.blocks(message.get("toolCalls")), at)
            for place, part in enumerate(filter(gemini.is_own, fields.blocks(message.get("content")))):
                yield from self._of_part(name, place, gemini.entries(part, "", {})[0], at)

    def _hear(self, name: str, message: Json) -> None:
        if name in self._talks:
            return
        self._asked = Talk(self._asked).after_user(_typed(message)).asked
        thoughts = (fields.text(one.get("description")) for one in fields.blocks(message.get("thoughts")))
        self._talks[name] = Talk(self._asked).after_model(fields.text(message.get("content")), "\n".join(thoughts))

    def _of_records(self, number: int, message: str, records: list[Json], at: float | None) -> Iterator[LogItem]:
        for place, record in enumerate(records):
            call = gemini.call(record, message if len(records) > 1 else "")
            if isinstance(call, Invalid):
                if (message, place) not in self._unread:
                    self._unread.add((message, place))
                    self._source.report_call(number, "A tool call has no `name`.")
                continue
            call = replace(call, id=call.id or f"{message}-{place}")
            key, mark = _key(call.id, call.tool), _print(call)
            first_in, first_mark = self._recorded.setdefault(key, (message, mark))
            if first_in != message and first_mark != mark:  # Another call, with an id that has been used.
                key = f"{call.id}-{message}"
                call = replace(call, id=key)
            yield from self._made(key, replace(call, at=at, talk=self._talks[message]))
            yield from self._ended(key, _result(record, fields.moment(record.get("timestamp")) or at))

    def _of_part(self, message: str, place: int, entry: Call | Result | Invalid, at: float | None) -> Iterator[LogItem]:
        if isinstance(entry, Call) and (entry.id or _print(entry) not in self._prints):
            call = replace(entry, id=entry.id or f"{message}-{place}", at=at, talk=self._talks[message])
            yield from self._made(_key(call.id, call.tool), call)
        elif isinstance(entry, Result) and entry.call:
            key = _key(entry.call, entry.tool)
            self._calls.setdefault(key, entry.call)
            yield from self._ended(key, replace(entry, at=at))

    def _made(self, key: str, call: Call) -> Iterator[Call]:
        if key not in self._calls:
            self._calls[key] = call.id
            self._prints.add(_print(call))
            yield call

    def _ended(self, key: str, result: Result) -> Iterator[Result]:
        """The first word stands: the history is shortened and masked later."""
        if key not in self._settled:
            if result.ending not in (Ending.NO_WORD, Ending.AWAITS_APPROVAL):
                self._settled.add(key)
            yield replace(result, call=self._calls[key])


def _key(call: str, tool: str) -> str:
    """The model's own id may or may not have the tool's name put before it."""
    return call.removeprefix(f"{tool}__")


def _print(call: Call) -> str:
    return sha256(canonical(finite([call.tool, call.args])))


def _result(record: Json, at: float | None) -> Result:
    parts = [fields.members(part.get("functionResponse")) for part in fields.blocks(record.get("result"))]
    own = [part for part in parts if part and part.get("id") == record.get("id")] or [part for part in parts if part]
    response = own[0].get("response") if own else {"output": record.get("result")}
    result = gemini.result({"name": record.get("name"), "response": response})
    status = ending = endings.of_status(record.get("status"))
    if status == Ending.CUT_OFF:
        ending = Ending.REFUSED if result.ending == Ending.REFUSED else status
    elif status == Ending.SUCCEEDED:
        ending = result.ending if result.tool == gemini.SHELL else status
    elif status == Ending.ERROR:
        ending = status if result.ending == Ending.SUCCEEDED else result.ending
    else:
        ending = status if record.get("status") or not own else result.ending
    return replace(result, ending=ending, at=at)
