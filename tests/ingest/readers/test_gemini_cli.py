import pytest

from ledger.models import Event
from tests.support.logs import at, lines, states, steps

HEADING = {"sessionId": "s1", "projectHash": "ab12", "startTime": at(0)}


def answer(name, tool="run_shell_command", **response):
    return {"functionResponse": {"id": name, "name": tool, "response": response}}


def record(name, status="success", tool="run_shell_command", **response):
    result = [answer(name, tool, **response)] if response else None
    return {"id": name, "name": tool, "args": {"command": "make"}, "status": status, "result": result}


def message(name, kind, content="", **fields):
    return {"id": name, "timestamp": at(1), "type": kind, "content": content, **fields}


CONTEXT = message("u0", "user", [{"text": "<session_context>It is Monday.</session_context>"}])
ASKED = message("u1", "user", [{"text": "Build it."}])
THINKING = message("m1", "gemini", thoughts=[{"description": "Try make."}], tokens={"total": 50, "output": 5})
CALLING = THINKING | {"toolCalls": [record("a", output="Output: built"), record("b", "error", error="No such file")]}
SESSION = [
    HEADING,
    {"$set": {"messages": [CONTEXT]}},
    ASKED,
    THINKING,
    CALLING,
    message("u2", "user", [answer("a", output="Output: built")]),
    {"$rewindTo": "m1"},
    {
        "$set": {
            "messages": [ASKED, CALLING | {"content": [{"functionCall": {"id": "a", "name": "run_shell_command"}}]}]
        }
    },
]


def test_a_session_is_one_run_in_either_layout_and_a_rewind_loses_no_call(run_import):
    [run] = run_import(lines(SESSION)).runs
    stored = Event.objects.count()

    assert (run["run"], run["title"], run["usage"]["tokens"]) == ("gemini-s1", "Build it.", 50)
    assert [(step["state"], step["batch"]) for step in steps(run)] == [("committed", "m1"), ("failed", "m1")]
    context = steps(run)[0]["context"]
    assert (context["user_message"], context["model_message"]) == ("Build it.", "Try make.")
    assert run_import(HEADING | {"messages": [CONTEXT, ASKED, CALLING]}).runs == [run]
    assert Event.objects.count() == stored


OUTCOMES = [
    ("committed", record("", output="Output: Exit Code: 1\nall well\nProcess Group PGID: 7")),
    ("committed", record("", output="Stdout: ok\nExit Code: 0\nSignal: (none)\nBackground PIDs: (none)")),
    ("committed", record("", tool="read_file", output="Error: a line of the file")),
    ("failed", record("", output="<untrusted_context>\nOutput: no\nExit Code: 1\n</untrusted_context>")),
    ("failed", record("", "cancelled", error="[Operation Cancelled] Reason: User denied execution.")),
    ("orphaned", record("", "cancelled", error="[Operation Cancelled] User cancelled tool execution.")),
    ("orphaned", record("", output="Output: \nSignal: 9\nProcess Group PGID: 7")),
    ("orphaned", record("", output="Command moved to background (PID: 7). Output hidden.")),
    ("orphaned", record("", output="Command was automatically cancelled because it exceeded the timeout")),
    ("orphaned", record("", "executing")),
    ("planned", record("", "awaiting_approval")),
]


def test_a_status_of_success_does_not_speak_for_a_command(run_import):
    [run] = run_import(HEADING | {"messages": [message("m", "gemini", toolCalls=[one for _, one in OUTCOMES])]}).runs

    assert [step["state"] for step in steps(run)] == [state for state, _ in OUTCOMES]


@pytest.mark.parametrize(("answered", "state"), [(False, "orphaned"), (True, "committed")])
def test_a_call_that_is_only_in_the_history_is_a_step(run_import, answered, state):
    made = message("m", "gemini", [{"functionCall": {"id": "a", "name": "write_file", "args": {}}}])
    answers = [message("u", "user", [answer("write_file__a", "write_file", output="Written")])] * answered

    assert states(run_import(lines([HEADING, made, *answers])).runs[0]) == {"a": state}


def test_a_nameless_call_is_counted_once_however_often_it_is_written(run_import):
    nameless = message("m", "gemini", toolCalls=[{"id": "x"}])

    assert run_import(lines([HEADING, nameless, nameless])).unread_calls == 1
