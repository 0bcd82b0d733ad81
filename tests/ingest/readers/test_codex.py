import json

import pytest

from ledger.models import Event, Run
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
        ("orphaned", "Process exited with code -1\nOutput:\n"),
        ("orphaned", "Exit code: 124\nWall time: 10 seconds\nOutput:\n"),
        ("orphaned", json.dumps({"output": "", "metadata": {"exit_code": 137}})),
        ("orphaned", "Words that no version of Codex is known to use"),
        ("committed", "Wall time: 0 seconds\nOutput:\nSuccess. Updated the following files:\nA a.txt"),
        ("failed", "execution error: Io(NotFound)"),
        ("failed", "Command blocked by PreToolUse hook: it timed out last time. Command: make"),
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


def item(kind, name, **fields):
    return line("event_msg", type="item_completed", item={"type": kind, "id": name, **fields})


def command(name, code, cmd="git push"):
    status = "failed" if code else "completed"
    return item("CommandExecution", name, command=["sh", "-c", cmd], status=status, exit_code=code)


def script(name, source):
    return line("response_item", type="custom_tool_call", call_id=name, name="exec", input=source)


def script_says(name, status):
    said = [{"type": "input_text", "text": f"Script {status}\nWall time 0.1 seconds\nOutput:\n"}]
    return line("response_item", type="custom_tool_call_output", call_id=name, output=said)


def mcp_end(**result):
    return line("event_msg", type="mcp_tool_call_end", call_id="a", result=result)


@pytest.mark.parametrize(
    ("report", "state"),
    [
        (mcp_end(Ok={"content": []}), "committed"),
        (mcp_end(Ok={"content": [], "isError": True}), "failed"),
        (mcp_end(Err="user cancelled MCP tool call"), "failed"),
        (mcp_end(Err="tool call error: timed out awaiting tools/call after 60s"), "orphaned"),
        (item("McpToolCall", "a", status="failed", error={"message": "Transport closed"}), "orphaned"),
        (item("McpToolCall", "a", status="failed", result={"content": []}), "failed"),
        (item("DynamicToolCall", "a", status="completed", success=False), "failed"),
        (item("CommandExecution", "a", status="declined", exit_code=-1), "failed"),
        (item("CommandExecution", "a", status="failed", exit_code=-1, stderr="execution error: Io"), "failed"),
    ],
)
@pytest.mark.parametrize("answered", [True, False])
def test_a_report_is_heard_before_the_words_for_the_model(run_import, report, state, answered):
    refund = line("response_item", type="function_call", call_id="a", name="refund", namespace="mcp__pay")
    answer = [output("a", "Wall time: 0.1 seconds\nOutput:\nFine")] * answered

    [run] = run_import(lines([META, refund, report, *answer])).runs

    assert [(step["tool"], step["state"]) for step in steps(run)] == [("mcp__pay__refund", state)]


def test_an_mcp_answer_with_no_report_proves_no_success(run_import):
    answers = ["Wall time: 0.1 seconds\nOutput:\nNo such order", '{"content": [], "isError": false}', "Error: no"]
    records = [one for n, said in enumerate(answers) for one in (call(n, "mcp__pay__refund"), output(n, said))]

    [run] = run_import(lines([META, *records])).runs

    assert list(states(run).values()) == ["orphaned", "committed", "failed"]


def test_a_report_settles_a_command_that_outlasted_its_call(run_import):
    [run] = run_import(lines([META, call("a"), output("a", RUNNING), command("a", 2)])).runs

    assert states(run) == {"a": "failed"}


PUSH = 'await tools.exec_command({cmd: "git push"})'
CODE_MODE = [
    META,
    *(script("s1", PUSH), command("push", 1), script_says("s1", "completed")),
    script("s2", "await tools.mcp__pay__refund({order: 3}); nope()"),
    item("McpToolCall", "refund", server="pay", tool="refund", arguments={"order": 3}, status="completed"),
    script_says("s2", "failed"),
    *(script("s3", PUSH), script_says("s3", "running with cell ID 1")),
    *(call("stop", "wait", cell_id="1", terminate=True), output("stop", "Script terminated\nOutput:\n")),
]


def test_in_code_mode_the_inner_calls_are_the_steps(run_import):
    [run] = run_import(lines(CODE_MODE)).runs

    assert states(run) == {"push": "failed", "refund": "committed", "stop": "committed", "s3": "orphaned"}
    assert (steps(run)[1]["tool"], steps(run)[1]["args"]) == ("mcp__pay__refund", {"order": 3})


def test_a_script_that_was_imported_while_it_ran_is_settled_later(run_import):
    assert states(run_import(lines(CODE_MODE[:2])).runs[0]) == {"s1": "orphaned"}
    assert states(run_import(lines(CODE_MODE[:4])).runs[0]) == {"s1": "committed", "push": "failed"}


def test_a_script_is_in_doubt_until_every_command_of_it_has_ended(run_import):
    completed = [META, script("s", f"{PUSH}; {PUSH}"), command("one", 0), script_says("s", "completed")]

    assert states(run_import(lines(completed)).runs[0]) == {"s": "orphaned", "one": "committed"}
    [run] = run_import(lines([*completed, command("two", 1)]), project="whole").runs
    assert run["counts"] | {"committed": 1, "failed": 1, "orphaned": 0} == run["counts"]


def test_a_script_stays_a_step_if_it_may_have_done_more_than_is_reported(run_import):
    rollout = [META, script("s", f"{PUSH}; await tools.send_mail()"), command("one", 0), script_says("s", "completed")]

    assert states(run_import(lines(rollout)).runs[0]) == {"s": "committed", "one": "committed"}


def test_hosted_calls_are_steps_once_each(run_import):
    search = line("response_item", type="web_search_call", status="completed", action={"query": "rates"})
    image = line("response_item", type="image_generation_call", id="ig", status="generating", result="aGk=")
    typed = item("CommandExecution", "own", source="user_shell", status="completed", exit_code=0)
    nameless = line("response_item", type="function_call", call_id="x")

    outcome = run_import(lines([META, item("WebSearch", "ws"), search, search, image, typed, nameless]))

    assert states(outcome.runs[0]) == dict.fromkeys(("web_search", "web_search-2", "ig"), "committed")
    assert outcome.unread_calls == 1


def streamed(stage, name, kind, **fields):
    return {"type": f"item.{stage}", "item": {"id": name, "type": kind, **fields}}


def ran(name, cmd, **fields):
    return [
        streamed("started", name, "command_execution", command=cmd, status="in_progress", exit_code=None),
        streamed("completed", name, "command_execution", command=cmd, **fields),
    ]


THREAD = {"type": "thread.started", "thread_id": "th"}
STREAM = [
    THREAD,
    streamed("completed", "i0", "agent_message", text="Building."),
    *ran("i1", "make", status="failed", exit_code=2, aggregated_output="No rule"),
    streamed("started", "i2", "todo_list", items=[]),
    streamed("completed", "i3", "file_change", changes=[{"path": "a", "kind": "add"}], status="completed"),
    streamed("started", "i4", "web_search", query=""),
    streamed("completed", "i4", "web_search", query="make"),
    streamed("completed", "i5", "mcp_tool_call", server="pay", tool="refund", status="failed", error={"message": "No"}),
    *ran("i6", "rm -r x", status="declined"),
    *ran("i7", "serve", status="completed", exit_code=None),
    *ran("i8", "deploy")[:1],
    {"type": "turn.completed", "usage": {"input_tokens": 90, "cached_input_tokens": 80, "output_tokens": 10}},
]


def test_the_output_of_codex_exec_is_read_also_as_it_grows(run_import):
    run_import(lines(STREAM[:3]))
    [run] = run_import(lines(STREAM)).runs

    assert (run["run"], run["usage"]["tokens"]) == ("codex-exec-th", 100)
    assert [(step["tool"], step["state"]) for step in steps(run)] == [
        ("exec_command", "failed"),
        ("apply_patch", "committed"),
        ("web_search", "committed"),
        ("mcp__pay__refund", "failed"),
        ("exec_command", "failed"),
        ("exec_command", "orphaned"),
        ("exec_command", "orphaned"),
    ]
    assert (steps(run)[0]["error"], steps(run)[0]["context"]["model_message"]) == ("No rule", "Building.")
    stored = Event.objects.count()
    assert (run_import(lines(STREAM)).runs, Event.objects.count()) == ([run], stored)


def test_a_resumed_thread_uses_its_ids_again_and_loses_no_call(run_import):
    first, second = (lines([THREAD, *ran("i1", cmd, status="completed", exit_code=0)]) for cmd in ("make", "deploy"))

    assert [steps(run)[0]["args"]["command"] for run in run_import(first, second).runs] == ["make", "deploy"]
