import pytest

from ledger.models import Event, Step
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
