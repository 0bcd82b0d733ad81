"""Writers of one resource, and people who approve rollbacks, at once on the real server."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.records import Records, approval, ending, roll_back
from tests.support.scenes import call, send

pytestmark = pytest.mark.extended

WRITERS = [f"writer-{number}" for number in range(12)]
RUNS = [f"run-{number:02}" for number in range(24)]  # An approval takes several transactions to reach them all.


@pytest.fixture(scope="module")
def server(running_server):
    with running_server(AFTERLOG_WEB_PROCESSES=2, AFTERLOG_WEB_THREADS=12) as private:
        yield private


def at_once(job, values):
    barrier = threading.Barrier(len(values))

    def released(value):
        barrier.wait()
        return job(value)

    with ThreadPoolExecutor(len(values)) as pool:
        return list(pool.map(released, values))


def test_of_twelve_writers_that_read_one_version_one_goes_and_after_fresh_reads_no_update_is_lost(server):
    agent, counter, seen, reads = server.new_project().agent, {"value": 0}, {}, Counter()

    def read(run):
        reads[run] += 1
        intent, receipt = call(run, f"get-{reads[run]}", "get", effect="read", resource="counter", attempt=1)
        send(agent, intent)
        seen[run] = counter["value"]
        send(agent, receipt)

    def ask(run):
        (answer,) = send(
            agent, call(run, f"set-{reads[run]}", "set", resource="counter", on_stale="stop", attempt=1)[0]
        )
        return answer["decision"], answer.get("reason")

    def write(run):
        counter["value"] = seen[run] + 1
        send(agent, call(run, f"set-{reads[run]}", attempt=1)[1])

    def add_one(run):
        for _ in range(500):
            read(run)
            if (answer := ask(run))[0] == "go":
                return write(run)
            assert answer == ("stop", "stale")
        pytest.fail(f"{run} never got its turn")

    send(agent, *({"type": "start", "run": run} for run in WRITERS))
    at_once(read, WRITERS)
    answers = at_once(ask, WRITERS)
    assert Counter(answers) == {("go", None): 1, ("stop", "stale"): 11}

    first = WRITERS[answers.index(("go", None))]
    at_once(lambda run: write(run) if run == first else add_one(run), WRITERS)
    assert (counter["value"], agent.get("/resources/counter").json["version"]) == (12, 12)


def test_of_two_people_who_approve_one_rollback_at_once_one_starts_it(server):
    project = server.new_project()
    with Records(project) as records:
        records.spoil(RUNS, steps=2)
        body = approval(project.operator, agent="bad")
        answers = at_once(lambda person: person.post("/rollbacks", body), [project.operator, project.admin])
        won, lost = sorted(answers, key=lambda answer: answer.status)

        assert (won.status, lost.status, lost.json["code"]) == (202, 409, "stale_preview")
        assert ending(project.viewer, won.json["rollback"])["status"] == "done"
        records.assert_restored()


@pytest.mark.parametrize("other", [{"runs": RUNS[8:]}, {"runs": RUNS[::2]}])
def test_rollbacks_that_overlap_and_are_approved_at_once_undo_nothing_twice_or_out_of_turn(server, other):
    project = server.new_project()
    with Records(project) as records:
        records.spoil(RUNS, steps=2)
        people = [
            (project.operator, approval(project.operator, agent="bad")),
            (project.admin, approval(project.admin, **other)),
        ]
        answers = at_once(lambda one: one[0].post("/rollbacks", one[1]), people)

        assert sorted(answer.status for answer in answers) in ([202, 202], [202, 409])
        for answer in answers:
            if answer.status == 202:
                ending(project.viewer, answer.json["rollback"])
        if any(records.standing.values()):
            assert ending(project.viewer, roll_back(project.operator, agent="bad").json["rollback"])["status"] == "done"
        records.assert_restored()
