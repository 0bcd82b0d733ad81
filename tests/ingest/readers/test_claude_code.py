import pytest

from ledger import append
from ledger.models import Event, Project, Run, Step
from tests.support.logs import TRANSCRIPT, claude, lines, returns, states, steps, uses

STATES = {"t1": "committed", "t2": "failed", "t3": "committed"}


def test_a_transcript_becomes_a_run_with_times_batches_and_tokens(run_import):
    [run] = run_import(lines(TRANSCRIPT)).runs

    assert (run["run"], run["title"], run["status"]) == ("claude-s1", "Rename the café.", "idle")
    assert states(run) == STATES
    assert run["usage"]["tokens"] == 130 + 110
    assert [(step["effect"], step.get("batch")) for step in steps(run)] == [
        ("read", "m1"),
        ("write", "m1"),
        ("write", None),
    ]
    assert [step.ended_at - step.started_at for step in Step.objects.order_by("position")] == [1, 2, 3]


def test_a_transcript_imported_as_it_grows_has_nothing_twice(run_import):
    for length in range(2, len(TRANSCRIPT) + 1):
        [run] = run_import(lines(TRANSCRIPT[:length])).runs
        assert (run["counts"]["running"], run["counts"]["orphaned"]) == (0, length in (2, 4, 5, 7))
    stored = Event.objects.count()

    assert (states(run), run["usage"]["tokens"], run["status"]) == (STATES, 240, "idle")
    assert run_import(lines(TRANSCRIPT[:4]), lines(TRANSCRIPT * 2), lines(TRANSCRIPT[5:])).runs == [run]
    assert Event.objects.count() == stored


@pytest.mark.parametrize("order", [["s1.jsonl"], ["."], ["s1/subagents/agent-a.jsonl", "s1.jsonl"]])
def test_a_subagent_file_joins_its_session(run_import, tmp_path, order):
    aside = {"isSidechain": True, "agentId": "a"}
    (tmp_path / "s1/subagents").mkdir(parents=True)
    (tmp_path / "s1.jsonl").write_bytes(lines(TRANSCRIPT))
    (tmp_path / "s1/subagents/agent-a.jsonl").write_bytes(
        lines([claude("user", "Look around.", **aside), uses("m9", "t9", "Bash", **aside)])
    )

    [run] = run_import(*(tmp_path / name for name in order)).runs

    assert states(run) == STATES | {"t9": "orphaned"}
    assert (run["title"], run["usage"]["tokens"], run["needs_attention"]) == ("Rename the café.", 350, True)


def test_interleaved_sessions_are_separate_runs(run_import):
    records = [uses("m", "a", "Bash"), uses("n", "b", "Bash", session="s2"), returns("a"), returns("b", session="s2")]

    first, second = run_import(lines(records)).runs

    assert (states(first), states(second)) == ({"a": "committed"}, {"b": "committed"})


def test_a_result_ahead_of_its_call_and_a_reused_id_lose_nothing(run_import):
    [run] = run_import(lines([returns("a"), uses("m", "a", "Bash"), uses("n", "a", "Edit")])).runs

    assert [(step["tool"], step["state"], step["flags"]) for step in steps(run)] == [
        ("Bash", "committed", []),
        ("Edit", "orphaned", []),
    ]


def test_bad_lines_are_numbered_and_a_mended_copy_fills_the_gap(run_import):
    bad = [b'{"type": "user", "mess\n', b"7\n", b'{"x": "\xe9"}\n', lines([uses("m", "x", None)])]

    outcome = run_import(lines(TRANSCRIPT[:2]) + b"".join(bad) + lines(TRANSCRIPT[3:]))

    assert [line.split(": ")[1][:6] for line in outcome.errors.splitlines()] == [f"Line {n}" for n in (3, 4, 5, 6)]
    assert states(outcome.runs[0]) == STATES | {"t1": "orphaned"}
    assert states(run_import(lines(TRANSCRIPT)).runs[0]) == STATES


def test_a_slash_command_titles_its_run(run_import):
    command = claude("user", "<command-name>/review</command-name>\n<command-args>menu</command-args>")

    assert run_import(lines([command, *TRANSCRIPT])).runs[0]["title"] == "/review menu"


def test_a_call_that_was_cut_off_is_in_doubt_and_one_in_the_background_takes_its_tasks_end(run_import):
    notice = "<task-notification>\n<task-id>b1</task-id>\n<status>completed</status>\n</task-notification>"
    results = [
        returns("killed", "Exit code 137", error=True),
        returns("denied", "The user doesn't want to proceed with this tool use.", error=True),
        returns("staged", toolUseResult={"staged": True}),
        returns("endless", toolUseResult={"backgroundTaskId": "b0"}),
        returns("ended", toolUseResult={"backgroundTaskId": "b1"}),
    ]
    records = [uses("m", result["message"]["content"][0]["tool_use_id"], "Bash") for result in results] + results

    [run] = run_import(lines(records)).runs
    assert list(states(run).values()) == ["orphaned", "failed", "planned", "orphaned", "orphaned"]
    [run] = run_import(lines([*records, claude("user", notice)])).runs
    assert list(states(run).values()) == ["orphaned", "failed", "planned", "orphaned", "committed"]


def test_a_call_in_two_messages_is_one_step_unless_it_was_answered_between_them(run_import):
    records = [uses("m1", "a", "Bash"), uses("m2", "a", "Bash"), returns("a"), uses("m3", "a", "Bash"), returns("a")]

    assert states(run_import(lines(records)).runs[0]) == {"a": "committed", "a-2": "committed"}


def turn(number, call, session, **fields):
    about = {"session": session, **fields}
    return [uses(f"m{number}", call, "Bash", uuid=f"u{number}", **about), returns(call, **about)]


def totals():
    runs = Run.objects.filter(name__startswith="claude-")
    assert not runs.exclude(status="idle").exists()
    return {run.name.removeprefix("claude-"): (run.committed, run.tokens) for run in runs}


@pytest.mark.parametrize(("order", "together"), [(1, False), (-1, False), (1, True), (-1, True)])
@pytest.mark.parametrize("call", ["toolu_01{}".format, lambda _: "call_0"], ids=["random ids", "one id"])
@pytest.mark.parametrize("mark", [{}, {"forkedFrom": {"sessionId": "parent"}}, {"requestSessionId": "parent"}])
def test_what_a_fork_copied_is_counted_once(run_import, mark, call, order, together):
    def turns(numbers, session, **fields):
        return [line for number in numbers for line in turn(number, call(str(number) * 22), session, **fields)]

    files = [lines(turns([1, 2, 3], "parent")), lines(turns([1, 2], "fork", **mark) + turns([4], "fork"))][::order]
    files = [b"".join(files)] if together else files
    assert not run_import(*files).failed
    stored = Event.objects.count()

    first, second = ("parent", "fork") if mark or order == 1 else ("fork", "parent")
    assert totals() == {first: (3, 330), second: (1, 110)}
    assert Run.objects.get(name="claude-fork").parent == ("claude-parent" if mark else "")
    run_import(*files)
    assert Event.objects.count() == stored


def test_sessions_that_only_number_their_calls_alike_are_no_forks(run_import):
    run_import(lines(turn(1, "call_0", "one")), lines(turn(2, "call_0", "other")))

    assert totals() == {"one": (1, 110), "other": (1, 110)}


def test_an_import_adds_to_an_earlier_hooks_live_run_only_what_that_lacks(run_import):
    run_import(lines(turn(9, "x", "other")))
    about = {"run": "s1", "tool": "Bash", "from_log": True, "labels": {"source": "claude-code-hook"}}
    events = [{"type": "intent", "record": True, "step": step, **about} for step in ("t1", "t2", "t3", "live")]
    events += [{"type": "receipt", "run": "s1", "step": "t1", "outcome": "ok", "result": {"in": "full"}}]
    events += [{"type": "receipt", "run": "s1", "step": step, "outcome": "unknown"} for step in ("t2", "t3")]
    append.submit(Project.objects.get(slug="logs"), "hook", events)
    stop = returns("t2", "The user doesn't want to proceed with this tool use.", error=True)

    [run] = run_import(lines([*TRANSCRIPT[:5], stop, *TRANSCRIPT[6:]])).runs

    assert (run["run"], run["status"], run["usage"]["tokens"]) == ("s1", "active", 240)
    assert states(run) == {"t1": "committed", "t2": "orphaned", "t3": "committed", "live": "running"}
    assert [(step["tool"], step["flags"]) for step in steps(run)[::2]] == [("Bash", []), ("Bash", ["late"])]
