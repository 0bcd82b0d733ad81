import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import wait_for

REJECTED = "The user doesn't want to proceed with this tool use."


def states(claude, ledger):
    wait_for(lambda: not claude.waiting())
    return {step["step"]: step["state"] for step in ledger.steps()}


def test_calls_are_live_steps_and_a_denied_one_leaves_no_orphan(claude, ledger):
    claude.fire("UserPromptSubmit", prompt="Tidy\nthe build")
    read = claude.begin("read", "Grep", pattern="TODO")
    assert states(claude, ledger) == {"read": "running"}
    claude.fire("PostToolUse", **read, tool_response={"numFiles": 0})
    claude.begin("denied", "Bash", command="rm -r build")
    claude.fire("PermissionDenied", **claude.begin("auto", "Bash", command="git push"), reason="Auto mode denied")
    claude.fire("PostToolUseFailure", **claude.begin("broke", "Bash", command="make"), error="Exit code 2")
    claude.begin("unheard", "Bash", command="touch a")
    claude.transcribe("unheard", "", is_error=False)
    claude.begin("blocked", "Write", file_path=str(claude.work / "a"), content="a")
    claude.transcribe("blocked", "Blocked by another hook")
    (claude.work / "a").write_text("a")  # as a second try would
    claude.fire("Stop", stop_hook_active=False)
    failed = dict.fromkeys(("denied", "auto", "broke", "blocked"), "failed")
    assert states(claude, ledger) == {"read": "committed", "unheard": "committed", **failed}
    run = ledger.run()
    assert (run["status"], run["needs_attention"], run["title"]) == ("idle", False, "Tidy the build")
    assert run["agent"] == json.loads(claude.config.read_text())["agent"]
    assert [step["effect"] for step in ledger.steps()[:2]] == ["read", "write"]


def test_a_refusal_at_the_prompt_is_told_from_an_interruption(claude, ledger):
    claude.begin("refused", "Bash", command="rm -r build")
    claude.fire("PermissionRequest", tool_name="Bash", tool_input={"command": "rm -r build"})
    claude.transcribe("refused", REJECTED)
    assert claude.run("flush").returncode == 0
    assert states(claude, ledger) == {"refused": "failed"}
    claude.begin("escaped", "Bash", command="make deploy")
    claude.transcribe("escaped", REJECTED)
    claude.fire("PostToolUseFailure", **claude.begin("cut", "Bash", command="make"), error="Stop", is_interrupt=True)
    claude.begin("unwritten", "Write", file_path=str(claude.work / "a"), content="a")
    claude.begin("written", "Write", file_path=str(claude.work / "b"), content="b")
    (claude.work / "b").write_text("b")
    claude.fire("SessionEnd", reason="other")
    assert list(states(claude, ledger).values()) == ["failed", "orphaned", "orphaned", "failed", "committed"]
    assert ledger.run()["needs_attention"]


def test_a_background_subagent_outlives_the_turn_and_an_api_error_interrupts_the_run(claude, ledger):
    call = claude.begin("slow", "Bash", agent_id="a1", command="make")
    claude.fire("Stop")
    assert states(claude, ledger) == {"slow": "running"}
    claude.fire("PostToolUse", **call, tool_response={"stdout": "", "interrupted": False})
    claude.fire("SubagentStop", agent_id="a1")
    ledger.reaches("idle")
    claude.fire("StopFailure", error="rate_limit")
    ledger.reaches("interrupted")
    claude.fire("Stop")
    ledger.reaches("idle")


def test_a_ledger_that_is_down_gets_every_parallel_call_later_and_in_order(laptop, relay, project, ledger):
    relay.drops_requests = True
    laptop.install(relay.url, project.keys["agent"])

    def call(step):
        laptop.fire("PostToolUse", **laptop.begin(step, "Bash", command="x" * 1_100_000), tool_response={})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(call, "abc"))
    assert "not answering" in laptop.run("flush").stderr
    assert len(laptop.waiting()) == 6
    relay.drops_requests = False
    laptop.fire("Stop")
    wait_for(lambda: laptop.run("flush").returncode == 0)
    assert states(laptop, ledger) == dict.fromkeys("abc", "committed")
    assert [step["flags"] for step in ledger.steps()] == [[], [], []]
    assert ledger.run()["status"] == "idle"


def test_the_hook_returns_while_its_request_still_hangs(claude):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        claude.config.write_text(json.dumps(json.loads(claude.config.read_text()) | {"url": address}))
        claude.begin("a", "Bash", command="make")
        with silent.accept()[0] as held:
            assert len(claude.waiting()) == 1
            held.sendall(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\n\r\n{}")
            while held.recv(65536):  # The courier was still there, and ends on a refusal.
                pass
    assert len(claude.waiting()) == 1


def test_reading_a_file_names_the_same_resource_as_writing_it(claude, ledger):
    claude.begin("read", "Read", file_path="a")
    claude.begin("write", "Write", file_path=str(claude.work / "a"), content="a")
    states(claude, ledger)
    assert [step["resource"] for step in ledger.steps()] == [str(claude.work.resolve() / "a")] * 2


@pytest.mark.extended
def test_a_command_in_the_background_is_in_doubt_until_it_ends_and_a_staged_write_is_planned(claude, ledger):
    for task in ("told", "written", "endless"):
        answer = {"stdout": "", "backgroundTaskId": task, "timedOutAfterMs": 500}
        claude.fire("PostToolUse", **claude.begin(f"to-{task}", "Bash", command="make"), tool_response=answer)
    staged = claude.begin("staged", "Write", file_path=str(claude.work / "a"), content="a")
    claude.fire("PostToolUse", **staged, tool_response={"staged": True})
    assert list(states(claude, ledger).values()) == ["orphaned"] * 3 + ["planned"]

    notice = "<task-notification>\n<task-id>{}</task-id>\n<status>{}</status>\n</task-notification>".format
    claude.fire("UserPromptSubmit", prompt=notice("told", "completed"))
    claude.transcript.write_text(json.dumps({"type": "queue-operation", "content": notice("written", "failed")}))
    claude.fire("Stop")
    assert list(states(claude, ledger).values()) == ["committed", "failed", "orphaned", "planned"]


@pytest.mark.extended
def test_the_interrupt_event_tells_a_stop_from_a_denial_and_ends_the_turn(claude, ledger):
    def ask(step, reason):
        claude.begin(step, "Bash", command=step)
        claude.fire("PermissionRequest", tool_name="Bash", tool_input={"command": step})
        claude.fire("Interrupt", source="user", reason=reason)

    ask("denied", "permission_denied")
    ledger.reaches("idle")
    claude.begin("queued", "Bash", command="ls")
    ask("approved", "stop")
    assert states(claude, ledger) == {"denied": "failed", "queued": "orphaned", "approved": "orphaned"}

    claude.transcribe("approved", REJECTED)
    claude.transcribe("queued", REJECTED, toolCallEnded="stopped_before_run")
    assert claude.run("flush").returncode == 0
    assert states(claude, ledger) == {"denied": "failed", "queued": "failed", "approved": "orphaned"}
