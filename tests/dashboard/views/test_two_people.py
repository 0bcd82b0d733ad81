"""Two people press their buttons at the same moment, on a real server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import requests

from tests.support import scenes
from tests.support.pages import hidden, words

RUNS = [f"order-{number}" for number in range(4)]


class Person(requests.Session):
    def __init__(self, project, role):
        super().__init__()
        self.trust_env = False
        self.name, self.base = project.users[role], f"{project.server.url}/p/{project.name}"
        self.get(project.link(role))

    def fill(self, path, *carried, **typed):
        """Opens a form, and returns the press of its button."""
        page = self.get(self.base + path)
        fields = {name: hidden(page, name) for name in ("csrfmiddlewaretoken", *carried)}
        return partial(self.post, self.base + path, fields | {"reason": "Checked"} | typed, allow_redirects=False)


@pytest.fixture
def project(server):
    project = server.new_project()
    for run in RUNS:
        scenes.interrupted(project.agent, run)
    return project


@pytest.fixture
def people(project):
    with Person(project, "operator") as operator, Person(project, "admin") as admin:
        yield operator, admin


def at_once(*presses):
    together = threading.Barrier(len(presses))
    with ThreadPoolExecutor(len(presses)) as pool:
        return list(pool.map(lambda press: (together.wait(), press())[1], presses))


def actors(project, run, kind):
    events = project.viewer.get(f"/runs/{run}/events", limit=1000).json["items"]
    return [event["actor"] for event in events if event["type"] == kind]


def assert_one_acted_and_the_other_was_told(people, answers, acted):
    by_status = {answer.status_code: (person, answer) for person, answer in zip(people, answers, strict=True)}
    assert set(by_status) == {302, 409}
    winner = by_status[302][0].name
    assert acted == [winner]
    assert f"The last to act was {winner}" in words(by_status[409][1])


@pytest.mark.extended
def test_of_two_conflicting_repairs_and_then_of_two_approvals_one_is_recorded(project, people):
    for run, rival in zip(RUNS, ["resume", "undo"] * 2, strict=True):
        repairs = [
            person.fill(f"/runs/{run}/repair?step=charge", "seen", verdict=verdict)
            for person, verdict in zip(people, ("applied", "not_applied"), strict=True)
        ]
        assert_one_acted_and_the_other_was_told(people, at_once(*repairs), actors(project, run, "repair"))
        approvals = people[0].fill(f"/runs/{run}/undo", "digest"), people[1].fill(f"/runs/{run}/{rival}", "digest")
        assert_one_acted_and_the_other_was_told(people, at_once(*approvals), actors(project, run, "recovery"))


def test_under_the_rule_a_double_press_starts_nothing_and_two_people_start_one_undo(project, people):
    operator, admin = people
    assert admin.fill("/settings/rules", do="save", second_person="on", pickup_seconds=900)().status_code == 302
    for run in RUNS:
        scenes.repair(project.operator, run)
    for run in RUNS[:2]:
        by_key = partial(scenes.recover, project.operator, run, "compensate")
        at_once(operator.fill(f"/runs/{run}/undo", "digest"), by_key, by_key)
        assert (actors(project, run, "proposal"), actors(project, run, "recovery")) == ([operator.name], [])
    for run in RUNS[2:]:
        at_once(*(person.fill(f"/runs/{run}/undo", "digest") for person in people))
        both = actors(project, run, "proposal") + actors(project, run, "recovery")
        assert sorted(both) == [admin.name, operator.name]


def test_two_admins_who_remove_each_other_at_once_leave_one(people):
    operator, admin = people
    admin.fill("/settings/members", do="role", user=operator.name, role="admin")()
    at_once(*(one.fill("/settings/members", do="remove", user=other.name) for one, other in (people, people[::-1])))
    assert sorted(person.get(f"{person.base}/settings/members").status_code for person in people) == [200, 404]
