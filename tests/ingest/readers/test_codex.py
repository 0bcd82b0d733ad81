import json

import pytest

from ledger.models import Run
from tests.support.logs import at, lines, states, steps

PARENT, OLD_TURN, FORK, NEW_TURN = (f"019e000{n}-0000-7000-8000-000000000000" for n in range(4))
RUNNING = "Wall time: 1 seconds\nProcess running with session ID 4\nOutput:\n"


def line(kind, second=0, **payload):
    return {"timestamp": at(second), "type": kind, "payload": payload}


def call(name, tool="exec_command", second=0, **args):
    return line("response_item", second, type="function_call", call_id=name, name=tool, arguments=json.dumps(args))


def output(name, said="Process exited with code 0\nOutput:\n", second=0):
    return line("response_item", second, type="function_call_output", call_id=name, output=said)


def tokens(total, second=0):
    return line("event_msg", second, type="token_count", info={"total_token_usage": {"total_tokens": total}})


META = line("session_meta", id=PARENT)
ROLLOUT = [
    META,
    line("event_msg", type="task_started", turn_id=OLD_TURN),
    line("event_msg", type="user_message", message="Build it."),
    line("event_msg", type="token_count", info=None),
    call("a", cmd="make"),
    call("b", "view_image"),
    tokens(100),
    output("a"),
    output("b"),
    tokens(100),
    call("c"),
    line("event_msg", type="patch_apply_end", call_id="c", success=True),
    tokens(250),
]


def test_a_rollout_becomes_a_run_with_batches_and_tokens(run_import):
    [run] = run_import(lines(ROLLOUT)).runs

    assert (run["run"], run["title"], run["usage"]["tokens"]) == (f"codex-{PARENT}", "Build it.", 250)
    assert [(step["state"], step["effect"], step.get("batch")) for step in steps(run)] == [
        ("committed", "write", "a"),
        ("committed", "read", "a"),
        ("orphaned", "write", None),
    ]


def test_an_output_is_judged_by_its_header_alone(run_import):
    outputs = [
        ("committed", "Process exited with code 0\nOutput:\nProcess exited with code 1"),
        ("committed", json.dumps({"output": "Script failed", "metadata": {"exit_code": 0}})),
        ("failed", "Process exited with code -1\nOutput:\n"),
        ("failed", "Exit code: 2\nWall time: 0 seconds\nOutput:\n"),
        ("failed", json.dumps({"output": "", "metadata": {"exit_code": 1}})),
        ("failed", [{"type": "input_text", "text": "Script failed\nOutput:\n"}]),
        ("failed", "exec command rejected by user"),
        ("orphaned", "Wall time: 3 seconds\naborted by user"),
        ("orphaned", RUNNING),
    ]
    records = [one for n, (_, said) in enumerate(outputs) for one in (call(n), output(n, said))]

    [run] = run_import(lines([META, *records])).runs

    assert list(states(run).values()) == [state for state, _ in outputs]


@pytest.mark.parametrize(("code", "state"), [(0, "committed"), (1, "failed")])
def test_a_running_command_is_settled_by_the_poll_that_sees_it_end(run_import, code, state):
    running = [META, call("a"), output("a", RUNNING), call("b", "write_stdin", session_id=4), output("b", RUNNING)]
    ended = [call("c", "write_stdin", session_id=4), output("c", f"Process exited with code {code}\nOutput:\n")]

    assert states(run_import(lines(running)).runs[0]) == {"a": "orphaned", "b": "committed"}
    assert states(run_import(lines(running + ended)).runs[0]) == {"a": state, "b": "committed", "c": state}


@pytest.mark.parametrize("turn_ids", [True, False])
@pytest.mark.parametrize("with_parent", [True, False])
def test_a_fork_is_a_child_run_without_the_history_that_it_repeats(run_import, turn_ids, with_parent):
    history = [record | {"timestamp": at(20)} for record in ROLLOUT if turn_ids or "turn_id" not in record["payload"]]
    turn = [line("event_msg", 20, type="task_started", turn_id=NEW_TURN)] * turn_ids
    own = [call("d", second=25), tokens(290, 25), output("d", second=26)]
    fork = [line("session_meta", 20, id=FORK, forked_from_id=PARENT), *history, *turn, *own]

    *parents, run = run_import(lines(ROLLOUT * with_parent + fork)).runs

    assert (run["run"], states(run), run["usage"]["tokens"]) == (f"codex-{FORK}", {"d": "committed"}, 40)
    assert Run.objects.get(name=run["run"]).parent == f"codex-{PARENT}"
    assert [parent["usage"]["tokens"] for parent in parents] == [250] * with_parent


def test_an_early_rollout_without_wrappers_is_read(run_import):
    shell = {"type": "local_shell_call", "call_id": "a", "action": {"command": ["ls"]}}

    [run] = run_import(
        lines([{"id": "old", "timestamp": at(0), "instructions": None}, shell, output("a")["payload"]])
    ).runs

    assert (run["run"], states(run)) == ("codex-old", {"a": "committed"})
