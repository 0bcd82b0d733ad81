"""How a call ended, by the text that Codex gave the model for it."""

import re

from afterlog_client.outcomes import Ending, of_exit_code
from ingest.readers import endings, fields
from ingest.readers.log import parsed

SHELLS = ("shell", "shell_command", "exec_command", "local_shell", "container.exec")
_EXIT = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,10})", re.MULTILINE)
_RUNNING = re.compile(r"^(?:Process running with session|Script running with cell) ID (\S+)", re.MULTILINE)
_ABORTED = re.compile(r"^(aborted( by user.*)?|Script terminated)$", re.MULTILINE)
_REFUSED = re.compile(
    r"(exec command|patch) rejected|rejected by user|approval policy is|(Command|Tool call) blocked by PreToolUse hook"
    r"|user (rejected|cancelled) MCP tool call|MCP tool call blocked"
)
_FAILED = re.compile(
    r"(apply_patch verification|exec_command|write_stdin|unified exec) failed|execution error|tool call error|err: "
    r"|failed (to |in sandbox)|unsupported (custom tool )?call|unable to |invalid "
)
_PATCHED = "Success. Updated the following files"


def header(output: object) -> str:
    """Only this speaks for a command: its own output may say anything."""
    return "" if isinstance(output, dict) else fields.text(output).partition("Output:")[0]


def running(output: object) -> str:
    """The id of the process or script, if it has outlasted the call."""
    return found[1] if (found := _RUNNING.search(header(output))) else ""


def of_own_words(said: str) -> Ending | None:
    """If Codex answered in the tool's place."""
    if _REFUSED.match(said):
        return Ending.REFUSED
    return endings.of_error(said) if _FAILED.match(said) else None


def of_process(output: object) -> Ending | None:
    """If the output tells of the end of a command or a script."""
    head = header(output)
    code = fields.integer(fields.members(fields.members(output).get("metadata")).get("exit_code"))
    if exited := _EXIT.search(head):
        code = int(exited[1])
    if code is not None:
        return of_exit_code(code)
    if _ABORTED.search(head):
        return Ending.CUT_OFF
    if head.startswith(("Script completed", "Script failed")):
        return Ending.SUCCEEDED if head.startswith("Script completed") else Ending.ERROR
    return None


def ending(tool: str, output: object) -> Ending:
    if found := of_own_words(header(output)) or of_process(output):
        return found
    if running(output):
        return Ending.BACKGROUND
    said = fields.text(output)
    body = said.partition("Output:")[2].strip() if said.startswith(("Wall time", "Chunk ID")) else said
    if tool in (*SHELLS, "apply_patch"):  # A patch that is sent as a command is answered as a patch.
        return Ending.SUCCEEDED if body.startswith(_PATCHED) else of_process(body) or Ending.NO_WORD
    value = parsed(body) if isinstance(output, str) else output
    content = fields.flattened(value)
    words = content if isinstance(content, str) else ""
    found = of_own_words(words) or endings.of_answer(parsed(words) if words else value)
    # Codex gives the model an MCP result without its `isError`, so a failure may read like a success.
    is_unmarked = tool.startswith("mcp__") and "isError" not in fields.members(value)
    return Ending.NO_WORD if found == Ending.SUCCEEDED and is_unmarked else found
