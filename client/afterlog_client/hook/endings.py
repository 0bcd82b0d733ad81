"""How Claude Code says that a call ended, in a hook's event or a transcript. The server's reader goes by this too.

Its structured fields decide first. Of its wording only the line `Exit code N` is stable, so the rest comes last.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from afterlog_client.outcomes import Ending, of_exit_code

Json = dict[str, Any]

_SHELLS = ("Bash", "PowerShell", "")  # A result whose call is not in the file has no tool.
_SIGTERM = 144  # Older versions' own code for a shell that was terminated.
_CALL_ENDED = {
    **dict.fromkeys(("not_started", "refused", "stopped_before_run"), Ending.REFUSED),
    **dict.fromkeys(("stopped_during_run", "task_stopped"), Ending.CUT_OFF),
    "end_unknown": Ending.NO_WORD,
}
_STATUSES = {"completed": Ending.SUCCEEDED, "failed": Ending.ERROR, "killed": Ending.CUT_OFF, "stopped": Ending.CUT_OFF}

_EXIT_CODE = re.compile(r"Exit code (-?\d{1,10})\s*$")
_OWN_LINE = re.compile(r"Command timed out after \d|\[Request interrupted by user|<error>Command was aborted")
_BY_THE_USER = "The user doesn't want to"
# By an error's first line. The first that fits decides, since a refusal may quote the command.
_WORDING = {
    Ending.AWAITS_APPROVAL: re.compile(r"^\[Tool call not completed: .* has not run\..* still open"),
    Ending.REFUSED: re.compile(
        r"^(Permission (to use|for this) |Claude requested permissions |PreToolUse:|Cancelled: parallel tool call "
        r"|\[Tool call (skipped|refused|not run|not made|not completed: .* did not run))"
    ),
    Ending.TIMED_OUT: re.compile(r"\btimed out\b|^MCP error -32001", re.IGNORECASE),
    Ending.CUT_OFF: re.compile(
        r"^\[Tool call |\b(interrupted|abort(ed|ing)|connection (closed|lost|reset)|transport (closed|dropped|lost)"
        r"|sent no response|ended with no answer|socket hang up|execution discarded)\b",
        re.IGNORECASE,
    ),
}
_SHELL_TASK = re.compile(
    r"Command (?:running in background|was manually backgrounded|did not complete within|was moved to the background)"
    r"[^\n]{0,200}?\bID: (\w+)"
)
_MCP_TASK = re.compile(r"[^\n]{0,300}? moved to the background as task (\w+)")
_NOTICE = "<task-notification>"
_NOTICE_FIELD = re.compile(r"^<(task-id|tool-use-id|status|summary)>(.*)</\1>", re.MULTILINE)
_LAST_CODE = re.compile(r"exit code (-?\d{1,10})\)?$")


class Report(NamedTuple):
    ending: Ending
    task: str = ""  # Its name in the background.


class Notice(NamedTuple):
    """That a call has ended in the background. It names the call, its task, or both."""

    call: str
    task: str
    ending: Ending
    summary: str


def of_output(tool: str, output: object) -> Report:
    """Of a call that reported no error. `output` is a hook's `tool_response`, or a transcript's `toolUseResult`."""
    is_mcp = tool.startswith("mcp__")
    if is_mcp or not isinstance(output, dict):  # A server's fields are its own, whatever their names.
        found = (is_mcp or tool in _SHELLS) and (_MCP_TASK if is_mcp else _SHELL_TASK).match(text(output))
        return Report(Ending.BACKGROUND, found[1]) if found else Report(Ending.SUCCEEDED)
    if output.get("staged") is True:
        return Report(Ending.AWAITS_APPROVAL)
    is_launched = output.get("status") in ("async_launched", "remote_launched") or tool == "Monitor"
    if output.get("backgroundTaskId") or is_launched:
        task = output.get("backgroundTaskId") or output.get("taskId") or output.get("agentId")
        return Report(Ending.BACKGROUND, str(task or ""))
    if output.get("timedOutAfterMs") is not None:
        return Report(Ending.TIMED_OUT)
    return Report(Ending.CUT_OFF if output.get("interrupted") is True else Ending.SUCCEEDED)


def of_error(error: str) -> Ending:
    """Past its first line, an error is mostly the command's own output."""
    first, _, rest = error.lstrip().removeprefix("<tool_use_error>").removeprefix("Error: ").partition("\n")
    if found := _EXIT_CODE.match(first):
        return Ending.CUT_OFF if _OWN_LINE.match(rest) else _of_failure(int(found[1]))
    return next((ending for ending, words in _WORDING.items() if words.search(first[:1000])), Ending.ERROR)


def of_result(tool: str, line: Json, block: Json, *, if_stopped: Ending) -> Report:
    """Of a `tool_result` block, and its line in a transcript or in `--output-format stream-json`.

    Older versions use the same words for a call that a person denied and one that they stopped. Where nothing else
    tells the two apart, it is `if_stopped`.
    """
    results = [one for one in _objects(_object(line.get("message")).get("content")) if "tool_use_id" in one]
    own = line if len(results) <= 1 else {}  # The line's fields are about one result.
    meta = next(
        (one for one in _objects(line.get("tool_result_meta")) if one.get("id") == block.get("tool_use_id")), {}
    )
    said, kind = text(block.get("content")), str(own.get("toolDenialKind") or meta.get("non_execution_kind") or "")
    decision = _object(own.get("permissionDecision") or meta.get("permission_decision")).get("decision")
    if ending := _CALL_ENDED.get(str(own.get("toolCallEnded") or meta.get("call_ended"))):
        return Report(ending)
    if own.get("toolDenialAfterRun"):  # Only its result was withheld.
        return Report(Ending.NO_WORD)
    if own.get("toolDenialBeforeRun") or kind.startswith(("permission-rule", "automode-")):
        return Report(Ending.REFUSED)
    if kind == "interrupted":
        return Report(Ending.CUT_OFF)
    if not kind and str(block.get("is_error")).lower() not in ("true", "1"):
        output = own.get("toolUseResult", own.get("tool_use_result"))
        return of_output(tool, output if isinstance(output, dict) and not tool.startswith("mcp__") else said)
    if decision == "reject":
        return Report(Ending.REFUSED)
    if said.startswith(_BY_THE_USER) or kind == "user-rejected":
        has_begun = decision == "accept" or "stopped while running" in said
        return Report(Ending.CUT_OFF if has_begun else if_stopped)
    return Report(of_error(said))


def notices(line: Json) -> Iterator[Notice]:
    """Those in a line of a transcript: a notification, or the result of a call that asked after a task."""
    told = (line.get("content"), _object(line.get("attachment")).get("prompt"))
    asked = _object(line.get("message")).get("content") if line.get("type") == "user" else None
    for content in (*told, asked):
        yield from notices_in(text(content))
    output = _object(line.get("toolUseResult"))
    task = line if line.get("subtype") == "task_notification" else {}
    if "retrieval_status" in output or "shellId" in output:  # TaskOutput's, and BashOutput's before it.
        task = _object(output.get("task")) or output
    if not task.get("reason"):  # With one, a later process closed a task whose end it did not know.
        yield from _notice(task.get("tool_use_id"), task.get("task_id") or task.get("shellId"), task)


def notices_in(prompt: str) -> Iterator[Notice]:
    """Claude Code gives them to the model as a prompt."""
    for part in prompt.split(_NOTICE)[1:] if prompt.lstrip().startswith(_NOTICE) else ():
        given = dict(reversed(_NOTICE_FIELD.findall(part)))  # What a task says comes last, and may hold any tag.
        yield from _notice(given.get("tool-use-id"), given.get("task-id"), given)


def text(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in _objects(content) if isinstance(part.get("text"), str))


def _notice(call: object, task: object, about: Json) -> Iterator[Notice]:
    if ending := _STATUSES.get(str(about.get("status"))):
        summary = str(about.get("summary") or f"It {about['status']} in the background.")
        code = int(found[1]) if (found := _LAST_CODE.search(summary)) else about.get("exitCode")
        if ending == Ending.ERROR and isinstance(code, int):
            ending = _of_failure(code)
        yield Notice(str(call or ""), str(task or ""), ending, summary)


def _of_failure(code: int) -> Ending:
    return Ending.CUT_OFF if code == _SIGTERM else of_exit_code(code or 1)


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
