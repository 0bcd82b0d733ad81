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
    ],
)
def test_an_answer_is_judged_by_its_fields_and_then_its_opening(answer, outcome):
    assert endings.of_answer(answer).outcome == outcome
