"""Real requests at once, on the real server. On PostgreSQL a wrong order of locks shows as a deadlock, and so a 503."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

RUNS = [f"run-{number}" for number in range(4)]
KEYS = [f"mail:{number}" for number in range(12)]


def test_requests_that_cross_in_runs_and_keys_all_succeed_and_grant_each_key_once(server):
    project = server.new_project()

    def agent(seed):
        rng, granted = random.Random(seed), []
        for turn in range(6):
            intents = [
                {"type": "intent", "run": rng.choice(RUNS), "step": f"{seed}.{turn}.{key}", "tool": "mail", "key": key}
                for key in rng.sample(KEYS, 3)
            ]
            answer = project.agent.post("/events", intents)
            assert answer.status == 200, answer.text
            results = answer.json["results"]
            mine = [intent for intent, result in zip(intents, results, strict=True) if result["decision"] == "go"]
            granted += [intent["key"] for intent in mine]
            for intent in mine:
                assert project.agent.post("/events", intent | {"type": "receipt", "outcome": "ok"}).status == 200
        return granted

    with ThreadPoolExecutor(8) as pool:
        granted = Counter(key for keys in pool.map(agent, range(8)) for key in keys)
    assert granted == Counter(KEYS)


def test_receipts_that_dispute_steps_of_each_others_runs_all_land(server):
    """Each of these finds a rival in a run that it has not locked, and has to start again."""
    project = server.new_project()

    def report(run):
        for key in random.Random(run).sample(KEYS, len(KEYS)):
            receipt = {"type": "receipt", "run": run, "step": key, "tool": "mail", "key": key, "outcome": "ok"}
            answer = project.agent.post("/events", receipt)
            assert answer.status == 200, answer.text

    with ThreadPoolExecutor(len(RUNS)) as pool:
        list(pool.map(report, RUNS))
    steps = project.viewer.get("/steps", tool="mail").json["items"]
    assert [(step["state"], "disputed" in step["flags"]) for step in steps] == [("committed", True)] * 48


def test_a_request_that_waited_for_its_run_sees_what_the_one_before_it_wrote(server):
    project = server.new_project()

    def ask(number):
        intent = {"run": "order", "step": number // 6, "tool": "charge", "id": f"{number // 6}-{number % 3}"}
        answer = project.agent.post("/intents", intent)
        assert answer.status == 200, answer.text
        return answer.json["results"][0]["status"]

    with ThreadPoolExecutor(6) as pool:
        assert Counter(pool.map(ask, range(60))) == {"recorded": 10, "duplicate": 10, "deferred": 40}


def test_batches_for_many_runs_take_turns(server):
    project, runs = server.new_project(), [f"run-{number}" for number in range(40)]

    def report(sender):
        for turn in range(4):
            steps = [{"step": f"{sender}.{turn}.{n}", "tool": "mail", "outcome": "ok"} for n in range(3)]
            answer = project.agent.post("/receipts", [step | {"run": run} for step in steps for run in runs])
            assert answer.status == 200, answer.text

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(report, range(4)))
    assert [project.admin.get(f"/runs/{run}").json["counts"]["committed"] for run in runs] == [48] * len(runs)
