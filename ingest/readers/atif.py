"""Trajectories in the Agent Trajectory Interchange Format, which Harbor writes for the agents that it runs.

The format has no field for an outcome, so each converter keeps the agent's own in `extra` or in the result's text.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from afterlog_client.outcomes import Ending
from ingest.readers import endings, fields
from ingest.readers.chats import gemini
from ingest.readers.codex import outputs
from ingest.readers.log import Call, Log, LogItem, Result, Usage, identity, parsed, unread
from ingest.talk import Talk
from ledger.core.errors import Invalid
from ledger.core.json_text import Json, canonical, finite, sha256
from ledger.jsonio.files import Source

NAME = "atif"

_BESIDE = ("tool_result_metadata", "tool_metadata")
_MARKED = re.compile(r"(?m)^\[(?:exit_code\] (-?\d{1,10})|(interrupted)\] True|error\] tool reported failure)$")


def detect(source: Source) -> bool:
    return any(map(_is_trajectory, source.first_records))


def read(source: Source) -> Iterator[Log | Invalid]:
    for number, record in source.records():
        if _is_trajectory(record) and isinstance(record.get("steps"), list):
            yield from _read(record, "")
        else:
            source.report(number, "A trajectory must have a `schema_version` such as ATIF-v1.7, and `steps`.")


def _is_trajectory(record: Json) -> bool:
    return fields.word(record.get("schema_version")).startswith("atif")


def _read(trajectory: Json, parent: str) -> Iterator[Log | Invalid]:
    agent = fields.identifier(fields.members(trajectory.get("agent")).get("name"))
    steps = [step for step in fields.blocks(trajectory.get("steps")) if not fields.flag(step.get("is_copied_context"))]
    has_calls = any(step.get("tool_calls") for step in steps)
    entries: list[LogItem] = []
    talk, asked = Talk(), ""
    for step in steps:
        source, said = fields.word(step.get("source")), fields.text(step.get("message"))
        if source == "user":
            talk = talk.after_user(said)
            asked = asked or talk.asked
        elif source == "agent":
            talk = talk.after_model(said, fields.text(step.get("reasoning_content")))
        for entry in _entries(step, agent, talk, has_calls=has_calls):
            if isinstance(entry, Invalid):
                yield Invalid(entry.code, f"Step {fields.identifier(step.get('step_id'))}: {entry.detail}")
            else:
                entries.append(entry)
        if step.get("tool_calls") or _observed(step):
            talk = talk.after_result()
    names = ("session_id", "trajectory_id")
    labels = {name: given for name in names if (given := fields.identifier(trajectory.get(name)))}
    if first := next((entry for entry in entries if not isinstance(entry, Usage)), None):
        # Subagents, continuations and even whole batches of trials may share a `session_id`.
        run = f"{NAME}-{sha256(canonical(finite([labels, parent, asked, identity(first)])))[:16]}"
        started = next(filter(None, (fields.moment(step.get("timestamp")) for step in steps)), None)
        yield Log(run, fields.title(asked), agent, labels | {"source": NAME}, entries, started, parent=parent)
        parent = run
    for subagent in fields.blocks(trajectory.get("subagent_trajectories")):
        yield from _read(subagent, parent)


def _observed(step: Json) -> list[Json]:
    return fields.blocks(fields.members(step.get("observation")).get("results"))


def _entries(step: Json, agent: str, talk: Talk, *, has_calls: bool) -> Iterator[LogItem | Invalid]:
    at, metrics = fields.moment(step.get("timestamp")), fields.members(step.get("metrics"))
    output = fields.count(metrics.get("completion_tokens"))
    if tokens := fields.count(metrics.get("prompt_tokens")) + output:
        yield Usage(tokens, output, at)
    listed = step.get("tool_calls") or []
    listed = listed if isinstance(listed, list) else [listed]
    batch = f"step-{fields.identifier(step.get('step_id'))}" if len(listed) > 1 else ""
    calls: list[tuple[Call, Json]] = []  # Each with what is said of it beside its result.
    for given in map(fields.members, listed):
        if not (tool := fields.identifier(given.get("function_name")).strip()):
            yield unread("A tool call has no `function_name`.")
            continue
        call = Call(fields.identifier(given.get("tool_call_id")), tool, given.get("arguments") or {}, batch, at, talk)
        beside = fields.members(step.get("extra") if len(listed) == 1 else {}) | fields.members(given.get("extra"))
        calls.append((call, beside))
        yield call
    observed = _observed(step)
    yield from (replace(result, at=at) for result in _results(calls, observed, agent))
    if not has_calls and fields.word(step.get("source")) == "agent" and any(map(_is_of_unnamed_call, observed)):
        yield unread("It has an observation and no tool call, so its action is written only in the model's text.")


def _is_of_unnamed_call(observed: Json) -> bool:
    return not observed.get("source_call_id") and bool(observed.get("content"))


def _results(calls: list[tuple[Call, Json]], observed: list[Json], agent: str) -> Iterator[Result]:
    by_id = {call.id: (call, beside) for call, beside in calls}
    named = {fields.identifier(one.get("source_call_id")) for one in observed} - {""}
    for one in observed:
        if name := fields.identifier(one.get("source_call_id")):
            yield _result(*by_id.get(name, (Call(name, "", {}), {})), one, agent)
    waiting = [pair for pair in calls if pair[0].id not in named]
    unnamed = [one for one in observed if not fields.identifier(one.get("source_call_id"))]
    if len(waiting) == len(unnamed):
        yield from (_result(*pair, one, agent) for pair, one in zip(waiting, unnamed, strict=True))
    elif unnamed:  # Several commands share one view of a terminal, which does not say how each of them ended.
        shared = "\n".join(fields.text(one.get("content")) for one in unnamed)
        yield from (Result(call.id, shared, Ending.NO_WORD, call.tool) for call, _ in waiting)


def _result(call: Call, beside: Json, observed: Json, agent: str) -> Result:
    content = fields.flattened(observed.get("content"))
    value = parsed(content) if isinstance(content, str) else content
    extra = beside | fields.members(observed.get("extra"))
    for name in _BESIDE:
        extra = fields.members(extra.pop(name, None)) | extra
    return Result(call.id, value, _ending(call.tool, value, extra, agent), call.tool)


def _ending(tool: str, value: object, extra: Json, agent: str) -> Ending:
    said = value if isinstance(value, str) else ""
    is_error = fields.flag(extra.get("tool_result_is_error", extra.get("is_error")))
    marks = _MARKED.findall(said) if agent == "claude-code" else []
    codes = (code for code, _ in marks if code)
    told = {"exit_code": next(codes, None), "interrupted": any(interrupted for _, interrupted in marks)}
    if ending := endings.of_fields(told) or endings.of_fields(extra | {"is_error": None, "status": None}):
        return ending
    status = endings.of_status(extra.get("status"))
    if status not in (Ending.SUCCEEDED, Ending.NO_WORD, Ending.ERROR):
        return status
    if is_error or marks or status == Ending.ERROR:
        return endings.of_error(value)
    if agent == "codex" and (ending := outputs.ending(tool, value)) != Ending.NO_WORD:
        return ending
    return (gemini.of_command(said) if tool == gemini.SHELL else None) or endings.of_answer(value, is_error=is_error)
