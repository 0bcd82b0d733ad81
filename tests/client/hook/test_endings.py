import pytest

from afterlog_client.hook import endings
from afterlog_client.outcomes import Ending

STOPPED = "The user doesn't want to proceed with this tool use."


def notice(status, summary, more=""):
    fields = f"<task-id>b1</task-id>\n<status>{status}</status>\n<summary>{summary}</summary>"
    return f"<task-notification>\n{fields}\n{more}</task-notification>"


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        ("Exit code 1\ncancelled: the build timed out", "error"),
        ("Exit code 0", "error"),
        ("Exit code 1\nCommand timed out after 2m 0s", "unknown"),
        ("Exit code 137", "unknown"),
        ("Exit code 144", "unknown"),
        ("Connection closed", "unknown"),
        ("MCP error -32000: Connection closed", "unknown"),
        ('MCP server "shop" tool "pay" timed out after 60s', "unknown"),
        ('MCP server "shop" tool "pay" sent no response or progress for 300s; aborting', "unknown"),
        ("[Request interrupted by user for tool use]", "unknown"),
        ("[Tool call result not in this copy]", "unknown"),
        ("[Tool call skipped: the turn was interrupted]", "error"),
        ("The order was cancelled already", "error"),
        ("Permission to use Bash with command echo aborted has been denied.", "error"),
        ("<tool_use_error>String not found.\nString: timed out</tool_use_error>", "error"),
    ],
)
def test_an_error_is_a_failure_only_if_the_call_came_to_its_own_end(error, outcome):
    assert endings.of_error(error).outcome == outcome


@pytest.mark.parametrize(
    ("tool", "output", "report"),
    [
        ("Bash", {"backgroundTaskId": "b1", "timedOutAfterMs": 500}, (Ending.BACKGROUND, "b1")),
        ("Bash", {"timedOutAfterMs": 500}, (Ending.TIMED_OUT, "")),
        ("Bash", {"interrupted": True}, (Ending.CUT_OFF, "")),
        ("Bash", {"stdout": "Command running in background with ID: b1"}, (Ending.SUCCEEDED, "")),
        ("Bash", "Command running in background with ID: b1. Output", (Ending.BACKGROUND, "b1")),
        ("Read", "Command running in background with ID: b1. Output", (Ending.SUCCEEDED, "")),
        ("Agent", {"status": "async_launched", "agentId": "a1"}, (Ending.BACKGROUND, "a1")),
        ("Write", {"staged": True}, (Ending.AWAITS_APPROVAL, "")),
        ("mcp__git__add", {"staged": True}, (Ending.SUCCEEDED, "")),
        ("mcp__ci__run", [{"text": "It was moved to the background as task k1."}], (Ending.BACKGROUND, "k1")),
    ],
)
def test_an_answer_is_not_always_a_success(tool, output, report):
    assert endings.of_output(tool, output) == report


@pytest.mark.parametrize(
    ("said", "line", "ending"),
    [
        (STOPPED, {}, Ending.NO_WORD),
        (STOPPED, {"toolDenialKind": "user-rejected", "toolCallEnded": "stopped_during_run"}, Ending.CUT_OFF),
        (STOPPED, {"toolDenialKind": "user-rejected", "toolDenialBeforeRun": True}, Ending.REFUSED),
        (STOPPED, {"tool_result_meta": [{"id": "a", "call_ended": "stopped_before_run"}]}, Ending.REFUSED),
        (STOPPED, {"permissionDecision": {"decision": "accept"}}, Ending.CUT_OFF),
        ("It timed out last time, so no.", {"toolDenialKind": "permission-rule"}, Ending.REFUSED),
        ("No.", {"toolDenialKind": "permission-rule", "toolDenialAfterRun": True}, Ending.NO_WORD),
        ("Sorry.", {"toolDenialKind": "interrupted"}, Ending.CUT_OFF),
    ],
)
def test_a_lines_fields_come_before_its_words(said, line, ending):
    block = {"tool_use_id": "a", "content": said, "is_error": True}
    assert endings.of_result("Bash", line, block, if_stopped=Ending.NO_WORD).ending == ending


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ({"content": notice("completed", "Done (exit code 0)")}, [Ending.SUCCEEDED]),
        ({"attachment": {"prompt": notice("failed", "It failed with exit code 3")}}, [Ending.ERROR]),
        ({"type": "user", "message": {"content": notice("failed", "It failed with exit code 137")}}, [Ending.CUT_OFF]),
        ({"content": notice("killed", "Stopped", "<status>completed</status>")}, [Ending.CUT_OFF]),
        ({"content": notice("running", "A line of output")}, []),
        ({"type": "assistant", "message": {"content": notice("completed", "I hope")}}, []),
        ({"toolUseResult": {"shellId": "b1", "status": "failed", "exitCode": 2}}, [Ending.ERROR]),
        ({"subtype": "task_notification", "task_id": "b1", "status": "completed"}, [Ending.SUCCEEDED]),
        ({"subtype": "task_notification", "task_id": "b1", "status": "failed", "reason": "unfinished_at_resume"}, []),
    ],
)
def test_the_end_of_a_task_is_found_wherever_it_is_told(line, found):
    assert [(one.task, one.ending) for one in endings.notices(line)] == [("b1", ending) for ending in found]
