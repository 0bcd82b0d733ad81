"""How long a name stays on an incident, and what that does to its alerts."""

import pytest

from ledger.accounts import members, users
from ledger.alerts import ownership
from ledger.core.errors import Forbidden, Missing, Refused
from ledger.models import Ownership
from ledger.reads import incidents

REMINDER = "Still waiting: [shop] 1 run of shop failed"


@pytest.fixture(autouse=True)
def team(desk):
    for name, role in (("day", "operator"), ("night", "operator"), ("guest", "viewer")):
        members.add_member(desk.project, users.ensure_user(name), role, "test")


def owners(desk):
    return {key: owner.name for key, owner in incidents.owners(desk.project).items()}


@pytest.mark.parametrize(
    "leave",
    [
        lambda project: ownership.give_up(project, "day", "shop", "failed"),
        lambda project: members.remove_member(project, "day", "test"),
        lambda project: members.change_role(project, "day", "viewer", "test"),
    ],
    ids=["gives up", "is removed", "becomes a viewer"],
)
def test_reminders_stop_until_the_owner_goes(desk, failed, wait, leave):
    assert len(wait(6)) == 1
    ownership.take(desk.project, "day", "shop", "failed")
    assert wait(1801) + wait(86_400) == []
    leave(desk.project)
    assert owners(desk) == {}
    assert wait(61) == [REMINDER]


def test_an_incident_that_gets_worse_follows_up_and_names_its_owner(desk, failed, hook, wait):
    wait(6)
    ownership.take(desk.project, "day", "shop", "failed")
    wait(3600)
    desk.managed("other").finish("failed")
    assert wait(0) + wait(6) == ["Worse: [shop] 2 runs of shop failed"]
    assert "day is on it." in hook.messages[-1]["message"]


def fail(desk, name):
    run = desk.managed(name)
    run.finish("failed")
    return run


def doubt(desk, name):
    run = desk.managed(name, lease=3600)
    run.do("charge", "unknown")
    return run


def stopped(desk, name):
    run, stop = desk.managed(name), desk.stop()
    run.ask("charge")
    run.finish("halted")
    desk.lift(stop)
    return run


@pytest.mark.parametrize("with_sweeps", [True, False])
@pytest.mark.parametrize(
    ("begin", "agent", "cause"), [(fail, "shop", "failed"), (doubt, "shop", "in_doubt"), (stopped, "", "stopped")]
)
def test_a_later_incident_of_the_same_agent_and_cause_has_no_owner(desk, wait, begin, agent, cause, with_sweeps):
    first = begin(desk, "first")
    ownership.take(desk.project, "day", agent, cause)
    assert owners(desk) == {f"{cause}:{agent}": "day"}
    if begin is doubt:
        first.repair("charge", "applied")
    else:
        first.close()
    if with_sweeps:
        wait(1)
    if begin is doubt:
        first.do("refund", "unknown")
    begin(desk, "second")
    assert owners(desk) == {}
    wait(1)
    assert not Ownership.objects.exists()


def test_an_owner_stays_while_runs_are_settled_and_come_and_go(desk, wait):
    first = desk.managed("first")
    first.ask("charge")
    first.finish("failed")
    ownership.take(desk.project, "day", "shop", "failed")
    first.repair("charge", "applied")
    fail(desk, "second")
    wait(1)
    first.close()
    wait(1)
    assert owners(desk) == {"failed:shop": "day"}


def test_it_is_taken_over_only_from_the_owner_that_was_seen(desk, failed):
    incident = "shop", "failed"
    ownership.take(desk.project, "day", *incident)
    for act in (ownership.take, ownership.give_up):
        with pytest.raises(Refused, match="day is on it"):
            act(desk.project, "night", *incident)
    for outsider in ("guest", "stranger"):
        with pytest.raises(Forbidden):
            ownership.take(desk.project, outsider, *incident, replaces="day")
    with pytest.raises(Missing):
        ownership.take(desk.project, "day", "shop", "halted")
    ownership.take(desk.project, "night", *incident, replaces="day")
    assert owners(desk) == {"failed:shop": "night"}


def test_the_runs_that_met_a_stop_are_taken_whole_whichever_agent_is_named(desk):
    stopped(desk, "first")
    other, _ = desk.managed("second", agent="other"), desk.stop()
    other.ask("charge")
    other.finish("halted")
    taken = ownership.take(desk.project, "day", "shop", "stopped")
    assert (taken.subject, owners(desk)) == ("2 runs", {"stopped:": "day"})
