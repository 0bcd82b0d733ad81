import pytest

from ingest.readers import endings


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ("The build timed out yesterday.", "ok"),
        ({"status": "cancelled", "error": None}, "ok"),
        ({"success": True, "error": "none"}, "ok"),
        ("Exit code: 0\nError: a line of the output", "ok"),
        ("Error: the order is already cancelled", "error"),
        ("Exit code 1\nrequest cancelled", "error"),
        ({"success": False}, "error"),
        ({"error": "No seats", "code": 409}, "error"),
        ({"content": [], "isError": True}, "error"),
        ("<returncode>2</returncode>\n<output></output>", "error"),
        ("no such file\n[The command completed with exit code 1.]", "error"),
        ("An error occurred while running the tool.", "error"),
        ("Tool execution was not approved.", "error"),
        ("Error: the request timed out", "unknown"),
        ({"error": "Connection reset by peer"}, "unknown"),
        ({"stdout": "", "exit_code": 137}, "unknown"),
        ("Tool 'refund' timed out after 5 seconds.", "unknown"),
        ("The command 'make' was cancelled because it took more than 30 seconds.", "unknown"),
        ("Observation: The command 'a\nb\nc' was cancelled because it took more than 9 seconds.", "unknown"),
        ("OBSERVATION:\nERROR:\nNo such path", "error"),
        ("Operation 'vim' is not supported by this environment.", "error"),
        ("Your proposed edit has introduced new syntax error(s).", "error"),
        ("The last command <command>make</command> timed out and has been killed.", "unknown"),
        ("Previous command:\nmake\n\nThe previous command timed out after 60 seconds", "unknown"),
        ("<exception>Command 'a\nb' timed out</exception>\n<returncode>-1</returncode>", "unknown"),
        ("building\n[The command has no new output after 30 seconds. You may wait.]", "unknown"),
        ("[The command timed out after 9.0 seconds. You may wait.]\n[Current working directory: /a]", "unknown"),
        ('[Your command "ls" is NOT executed. The previous command is still running - wait.]', "error"),
        ("[The command completed with exit code 2.]\n[Current working directory: /a]", "error"),
        ("[The command completed with exit code 130. CTRL+C was sent.]", "unknown"),
        ("[The command timed out after 9 seconds.]\n[The command completed with exit code 0.]", "ok"),
        ("Chunk ID: a1\nWall time: 0.1 seconds\nProcess exited with code 1\nOutput:\n", "error"),
        ("Chunk ID: a1\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\nError", "ok"),
        ("Chunk ID: a1\nWall time: 10 seconds\nProcess running with session ID 4\nOutput:\n", "unknown"),
        ("aborted by user after 3.0s", "unknown"),
        ("User rejected the tool call for `refund` with reason: it timed out last time", "error"),
        ("Tool call refund with id c1 was cancelled - another message came in before it was done.", "unknown"),
        ("The tool call was denied.", "error"),
        ("The user doesn't want to proceed with this tool use.", "error"),
        ("No such order\n\nFix the errors and try again.", "error"),
        ("Timed out after 5 seconds.\n\nFix the errors and try again.", "unknown"),
        ({"error": "This tool call requires confirmation, please approve or reject."}, "paused"),
        ("MCP error -32602: No such tool", "error"),
        ("MCP error -32001: Request timed out", "unknown"),
        ('Traceback (most recent call last):\n  File "timeout.py"\nValueError: no\n', "error"),
        ('Traceback (most recent call last):\n  File "pay.py"\nhttpx.ReadTimeout\n', "unknown"),
        ({"status": "failed"}, "unknown"),
    ],
)
def test_an_answer_is_judged_by_its_fields_and_then_its_opening(answer, outcome):
    assert endings.of_answer(answer).outcome == outcome


@pytest.mark.parametrize(
    ("cause", "outcome"),
    [
        ("timed out awaiting tools/call after 60s", "unknown"),
        ("0: could not send\n    1: Transport closed", "unknown"),
        ("No such order\n\nStack backtrace:\n   0: tokio::time::timeout", "error"),
    ],
)
def test_an_error_is_judged_by_the_causes_that_codex_lists_under_it(cause, outcome):
    said = f"tool call error: tool call failed for `pay/refund`\n\nCaused by:\n    {cause}"

    assert endings.of_error(said).outcome == outcome
