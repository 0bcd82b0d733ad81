import json

from tests.support.waiting import wait_for


def write(path, message, *blocks, role="assistant"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        for block in blocks:
            print(json.dumps({"type": role, "message": {"id": message, "role": role, "content": [block]}}), file=file)


def text(words):
    return {"type": "text", "text": words}


def use(step):
    return {"type": "tool_use", "id": step, "name": "Bash", "input": {}}


def contexts(claude, ledger):
    wait_for(lambda: not claude.waiting())
    return [step["context"] for step in ledger.steps()]


def test_no_message_is_sent_unless_that_was_turned_on(claude, ledger):
    claude.fire("UserPromptSubmit", prompt="Build it.")
    write(claude.transcript, "m1", text("Running make."), use("a"))
    claude.begin("a", "Bash")
    assert contexts(claude, ledger) == [None]


def test_a_call_has_its_prompt_and_the_models_words_even_if_the_transcript_lags(laptop, server, project, ledger):
    laptop.install(server.url, project.keys["agent"], "--context")
    laptop.install(server.url, project.keys["agent"])
    laptop.fire("UserPromptSubmit", prompt="Build it.")
    laptop.fire("UserPromptSubmit", prompt="<task-notification>Done</task-notification>")
    write(laptop.transcript, "m1", text("Running make."), use("a"), text("Said afterwards."))
    laptop.begin("a", "Bash")
    late = laptop.begin("b", "Bash")
    write(laptop.transcript, "m2", {"type": "thinking", "thinking": "Tests next."}, use("b"))
    laptop.fire("PostToolUse", **late, tool_response={})
    own = laptop.transcript.with_suffix("") / "subagents" / "agent-7.jsonl"
    write(own, None, text("Look at the docs."), role="user")
    write(own, "m3", use("c"))
    laptop.begin("c", "Bash", agent_id="7")
    laptop.install(server.url, project.keys["agent"], "--no-context")
    laptop.begin("d", "Bash")
    assert contexts(laptop, ledger) == [
        {"user_message": "Build it.", "model_message": "Running make."},
        {"user_message": "Build it.", "model_message": "Tests next."},
        {"user_message": "Look at the docs."},
        None,
    ]
