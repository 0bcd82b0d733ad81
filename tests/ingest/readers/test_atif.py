import pytest

from tests.support.logs import at, states, steps


def step(names, *results, **fields):
    made = [{"tool_call_id": name, "function_name": "shell", "arguments": {"command": name}} for name in names]
    said = {"step_id": 2, "source": "agent", "message": "Running it.", "timestamp": at(5)}
    return said | {"tool_calls": made, "observation": {"results": list(results)}, **fields}


def result(name, content="done", **fields):
    return {"source_call_id": name, "content": content, **fields}


def trajectory(*own, agent="builder", **fields):
    asked = {"step_id": 1, "source": "user", "message": "Build it."}
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": "s",
        "agent": {"name": agent},
        "steps": [asked, *own],
        **fields,
    }


TRAJECTORY = trajectory(
    step("z", result("z"), is_copied_context=True),
    step("abc", result("b", "Error: no"), result("a"), metrics={"prompt_tokens": 90, "completion_tokens": 10}),
    subagent_trajectories=[trajectory(step("a", result("a")), trajectory_id="helper")],
)


def test_a_trajectory_is_a_run_and_its_subagent_a_child(run_import):
    run, child = run_import(TRAJECTORY).runs

    assert (run["title"], run["agent"], run["usage"]["tokens"]) == ("Build it.", "builder", 100)
    assert states(run) == {"a": "committed", "b": "failed", "c": "orphaned"}
    assert steps(run)[0]["context"]["model_message"] == "Running it."
    assert (child["parent"], states(child)) == (run["run"], {"a": "committed"})
    assert run_import(TRAJECTORY).runs == [run, child]


@pytest.mark.parametrize(
    ("agent", "own", "state"),
    [
        ("pi", step("a", result("a", extra={"is_error": True})), "failed"),
        ("opencode", step("a", result("a", extra={"error": "No such file"})), "failed"),
        ("strands", step("a", result("a", extra={"status": "error"})), "failed"),
        ("claude-code", step("a", result("a", "Error: a line", extra={"tool_result_is_error": False})), "committed"),
        ("claude-code", step("a", result("a"), extra={"tool_result_metadata": {"is_error": True}}), "failed"),
        ("claude-code", step("a", result("a", "[stdout]\nhalf\n[interrupted] True")), "orphaned"),
        ("codex", step("a", result("a"), extra={"tool_metadata": {"exit_code": 124}}), "orphaned"),
        ("codex", step("a", result("a", "Wall time: 1\nProcess exited with code 1\nOutput:\n")), "failed"),
        ("codex", step("a", result("a", "Process running with session ID 4\nOutput:\n")), "orphaned"),
        ("terminus-2", step("a", result(None)), "committed"),
    ],
)
def test_an_outcome_is_taken_from_where_the_agents_converter_puts_it(run_import, agent, own, state):
    assert states(run_import(trajectory(own, agent=agent)).runs[0]) == {"a": state}


def test_one_observation_for_several_commands_proves_none_of_them(run_import):
    assert states(run_import(trajectory(step("ab", result(None)))).runs[0]) == {"a": "orphaned", "b": "orphaned"}


def test_an_action_that_is_only_in_the_text_is_counted(run_import):
    outcome = run_import(trajectory(step("", result(None))))

    assert (outcome.runs, outcome.unread_calls) == ([], 1)
