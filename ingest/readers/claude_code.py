"""Claude Code's transcripts: a line for each block of a message, and many kinds of line that hold no message."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from afterlog_client.hook import endings, names
from afterlog_client.outcomes import Ending
from ingest.readers import anthropic_chat, fields
from ingest.readers.log import Call, LogItem, Result, Session, Usage
from ingest.talk import Talk
from ledger.core.errors import Invalid
from ledger.core.json_text import Json, sha256
from ledger.jsonio.files import Source

NAME = "claude-code"

_SPEAKERS = ("user", "assistant")
# Lines that tell the format even in a file with no message.
_MARKS = {
    "summary": "leafUuid",
    "file-history-snapshot": "snapshot",
    **dict.fromkeys(("queue-operation", "permission-mode", "progress", "attachment", "last-prompt"), "sessionId"),
    **dict.fromkeys(("ai-title", "custom-title"), "sessionId"),
}
_THREAD = ("isSidechain", "agentId", "parent_tool_use_id")
_COMMAND = re.compile(r"<command-(?:name|args)>(.*?)</command-", re.DOTALL)
_OPEN_MESSAGES = 100  # The lines of one message are close together, even among those of parallel subagents.


class _Made:
    """The calls so far. Resuming a session can write its lines again, and a message that is retried repeats a call."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, str]] = set()
        self._uses: Counter[str] = Counter()
        self._latest: dict[str, Call] = {}
        self._unanswered: set[str] = set()

    def add(self, message: str, call: Call) -> Call | None:
        """The call if it is new. An id that is not random may be used again once it is answered, and gets a number."""
        place, earlier = ("" if fields.is_random(call.id) else message, call.id), self._latest.get(call.id)
        is_alike = earlier and (earlier.tool, earlier.args) == (call.tool, call.args)
        is_known = place in self._seen or (is_alike and call.id in self._unanswered)
        self._seen.add(place)
        if call.id and is_known:
            return None
        self._uses[call.id] += 1
        self._unanswered.add(call.id)
        numbered = replace(call, id=f"{call.id}-{self._uses[call.id]}") if call.id and earlier else call
        self._latest[call.id] = numbered
        return numbered

    def answer(self, call: str) -> Call | None:
        self._unanswered.discard(call)
        return self._latest.get(call)


@dataclass
class _About:
    """What only the whole of a session's lines can tell."""

    named: str = ""
    asked: str = ""
    aside: bool = True
    labels: dict[str, str] = field(default_factory=dict)
    calls: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # By message.
    ends: dict[str, Result] = field(default_factory=dict)  # Of work in the background, by its call and by its task.
    made: _Made = field(default_factory=_Made)


class _Threads:
    """Follows each line to its parent, since subagents and rewinds put several conversations in one file."""

    def __init__(self) -> None:
        self._asked: dict[object, str] = {}  # By line, and by thread for a line whose parent is not in the file.
        self._talks: dict[str, Talk] = {}  # By the model's message.

    def hear(self, record: Json) -> list[Talk]:
        """The talk before each of the line's calls."""
        thread = (_session(record), *(fields.identifier(record.get(name)) for name in _THREAD))
        parent = fields.identifier(record.get("parentUuid") or record.get("logicalParentUuid"))
        asked = self._asked.get(parent, self._asked.get(thread, ""))
        asked = self._asked[thread] = Talk(asked).after_user(_typed(record)).asked
        if line := fields.identifier(record.get("uuid")):
            self._asked[line] = asked
        talk, message = Talk(asked), _message_id(record) if _message(record) else ""
        before, talk = anthropic_chat.talks(_message(record), self._talks.get(message, talk))
        if fields.word(record.get("type")) == "assistant":
            self._talks[message] = talk
            if len(self._talks) > _OPEN_MESSAGES:
                del self._talks[next(iter(self._talks))]
        return before


def detect(source: Source) -> bool:
    return any(map(_is_own, source.first_records))


def read(source: Source) -> Iterator[Session]:
    # Results can come between the calls of one message, so batches are known only after a first pass.
    sessions = _survey(source)
    if not sessions:
        return
    for session, lines in groupby(_lines(source, next(iter(sessions))), key=lambda line: line[0]):
        about = sessions.get(session) or _About()  # The file may have grown since.
        yield Session(
            run=names.RUN_PREFIX + session,
            title=fields.title(about.named or about.asked),
            agent=NAME,
            labels=about.labels | {"session": session, "source": NAME},
            entries=_entries(source, about, lines),
            aside=about.aside,
        )


def _is_own(record: Json) -> bool:
    kind = fields.word(record.get("type"))
    if kind in _SPEAKERS:
        return "content" in fields.members(record.get("message"))
    return _MARKS.get(kind) in record


def _session(record: Json) -> str:
    return fields.identifier(record.get("sessionId") or record.get("session_id"))  # The second is `--output-format`'s.


def _message(record: Json) -> Json:
    return fields.members(record.get("message")) if fields.word(record.get("type")) in _SPEAKERS else {}


def _message_id(record: Json) -> str:
    named = _message(record).get("id") or record.get("requestId") or record.get("uuid")
    return fields.identifier(named) or sha256(ascii(record))[:16]


def _survey(source: Source) -> dict[str, _About]:
    sessions: defaultdict[str, _About] = defaultdict(_About)
    session = ""
    for _, record in source.records(quietly=True):
        message = _message(record)
        if message:
            session = _session(record) or session or _message_id(record)
        if not (own := _session(record) or session):
            continue
        about = sessions[own]
        about.named = (
            fields.identifier(record.get("customTitle")) or about.named or fields.identifier(record.get("aiTitle"))
        )
        for notice in endings.notices(record):
            end = Result(notice.call, notice.summary, notice.ending, at=fields.moment(record.get("timestamp")))
            for name in filter(None, (notice.call, notice.task)):
                about.ends.setdefault(name, end)
        if not message:
            continue
        about.aside &= record.get("isSidechain") is True
        for label, name in (("cwd", "cwd"), ("branch", "gitBranch")):
            if value := fields.identifier(record.get(name)):
                about.labels.setdefault(label, value)
        if not about.asked and fields.word(record.get("type")) == "user" and not record.get("isMeta"):
            about.asked = _prompt(fields.text(message.get("content")))
        for block in anthropic_chat.calls(message):
            about.calls[_message_id(record)].add(fields.identifier(block.get("id")))
    return sessions


def _prompt(said: str) -> str:
    """A slash command is logged as markup, and so is what Claude Code itself tells the model."""
    if not said.lstrip().startswith("<"):
        return said
    command = " ".join(_COMMAND.findall(said)).strip()
    return "" if command == "/clear" else command


def _typed(record: Json) -> str:
    """What a person wrote, if anything. A message sent while the model works is logged as an attachment."""
    attachment = fields.members(record.get("attachment"))
    if attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt":
        record, content = attachment, attachment.get("prompt")
    else:
        content = _message(record).get("content") if fields.word(record.get("type")) == "user" else ""
    is_human = fields.members(record.get("origin")).get("kind", "human") == "human"
    if not is_human or any(map(record.get, ("isMeta", "isCompactSummary", "isSynthetic"))):
        return ""
    said = fields.text(content)
    return _prompt(said) if said.lstrip().startswith("<command-") else said


def _lines(source: Source, session: str) -> Iterator[tuple[str, int, Json, list[Talk]]]:
    threads = _Threads()
    for number, record in source.records():
        talks = threads.hear(record)
        if _message(record):
            session = _session(record) or session
            yield session, number, record, talks
        elif fields.word(record.get("type")) in _SPEAKERS:
            source.report(number, "Its `message` must be an object with `content`.")


def _copied_from(record: Json) -> str:
    """`requestSessionId` is still the first session's in a fork of a fork."""
    named = record.get("requestSessionId") or fields.members(record.get("forkedFrom")).get("sessionId")
    return "" if named == _session(record) else fields.identifier(named)


def _entries(source: Source, about: _About, lines: Iterable[tuple[str, int, Json, list[Talk]]]) -> Iterator[LogItem]:
    counted: dict[str, Usage] = {}
    for _, number, record, talks in lines:
        message, message_id, at = _message(record), _message_id(record), fields.moment(record.get("timestamp"))
        # Every line of a message has its usage so far. Only growth is reported, as a later copy may hold more lines.
        usage, before = anthropic_chat.usage(message, at), counted.get(message_id, Usage(0))
        if usage.tokens > before.tokens:
            counted[message_id] = usage
            output = max(0, usage.output_tokens - before.output_tokens)
            yield Usage(usage.tokens - before.tokens, output, at, f"{message_id}:{usage.tokens}", _copied_from(record))
        for block, talk in zip(anthropic_chat.calls(message), talks, strict=True):
            call = anthropic_chat.call(block, message_id if len(about.calls[message_id]) > 1 else "", at)
            if isinstance(call, Invalid):
                source.report_call(number, call.detail)
            elif new := about.made.add(message_id, call):
                origin = fields.identifier(record.get("uuid"))
                yield replace(new, talk=talk, origin=origin, copied_from=_copied_from(record))
        for block in anthropic_chat.results(message):
            yield _result(about, record, block, at)


def _result(about: _About, record: Json, block: Json, at: float | None) -> Result:
    result = anthropic_chat.result(block, at)
    call = about.made.answer(result.call)
    result = replace(result, call=call.id) if call else result
    if fields.word(block.get("type")) != "tool_result":  # Of a tool that runs on Anthropic's servers.
        return result
    ending, task = endings.of_result(call.tool if call else "", record, block, if_stopped=Ending.REFUSED)
    if ending == Ending.BACKGROUND and (end := about.ends.get(task) or about.ends.get(result.call)):
        return replace(end, call=result.call)
    return replace(result, ending=ending)
