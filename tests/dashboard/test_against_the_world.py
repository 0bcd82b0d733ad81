"""What the pages say of simulated histories, against the outside world of those histories.

They are read whenever the faults have died down, before and after each round of repairs and resumes.
"""

import re
from collections import Counter
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from django.db import transaction

from dashboard.lists import diagnosis
from ledger.accounts import members, users
from ledger.core.rules.recovery import previews
from ledger.models import Project
from ledger.reads.finding import already_done
from tests.simulation.ledgers import SETTINGS, InDatabase
from tests.simulation.rollbacks.simulation import RollbackSimulation
from tests.simulation.simulation import Simulation
from tests.support.pages import words

BASE = f"/p/{SETTINGS.project}"
IN_DOUBT = ("orphaned", "disputed", "running", "compensating")


class Reader:
    """Compares, at each of a simulation's own looks at whether it is over."""

    def __init__(self, sim, client, tally):
        self.sim, self.client, self.tally = sim, client, tally
        is_over = sim._is_over
        sim._is_over = lambda: self.read() or is_over()

    def stands(self, run, step):
        """Whether that very call's effect stands, and whether the effect does through any call. None for a read."""
        world = self.sim.world
        if isinstance(self.sim, RollbackSimulation):
            write = world.writes.get((run, step))
            return write and (bool(write.copies),) * 2
        call = self.sim.calls.get((run, step))
        return call and (not call.idempotent and world.stands(call), bool(world.standing[call.effect]))

    def read(self):
        inbox = self.client.get(f"{BASE}/")
        needy = sum(self.run_page(name) for name, run in self.sim.store.runs.items() if run.seq and name in "ABCD")
        said = re.search(r"(\d+) runs? needs? a person", words(inbox))
        assert (int(said[1]) if said else 0) >= needy
        self.tally["inbox"] += needy
        self.verdicts()

    def run_page(self, name):
        """Says whether an effect stands that the page does not own to, which a person must then be asked about."""
        page = self.client.get(f"{BASE}/runs/{name}")
        rows = re.findall(
            r'step=([^"]*)" data-quick="#panel" data-state.*?class="badge.*?</span>(\w+)', page.text, re.DOTALL
        )
        states = {unquote(step): state for step, state in rows}
        truths = {step: truth for step in states if (truth := self.stands(name, step))}
        for step, (own, anyones) in truths.items():
            assert anyones if states[step] == "committed" else states[step] in IN_DOUBT or not own, (name, step)
            self.tally[states[step]] += 1
        said = words(page, 'id="diagnosis"', "</p>")
        if re.search(r"Every write was undone|No write stands(?!.*may or may not)(?!.*Settle)|is safe to resume", said):
            assert not any(own for own, _ in truths.values()), (name, said)
            self.tally["nothing stands"] += 1
        for page_name in ("undo?scope=all", "resume"):
            self.preview(name, page_name, truths)
        return any(own and states[step] != "committed" for step, (own, _) in truths.items())

    def preview(self, name, page_name, truths):
        if not (preview := self.client.get(f"{BASE}/runs/{name}/{page_name}").context.get("preview")):
            return
        listed = {item.step: item.action for item in preview.steps}
        listed |= {blocker.step: "blocker" for blocker in preview.blockers}
        for step, (own, anyones) in truths.items():
            action = listed.get(step)
            if action in ("undo", "manual", "stays", "keep"):
                assert anyones, (name, step, action)
            else:
                assert action == "blocker" or not own, (name, step, action)
            assert action or preview.kind == "compensate", (name, step)
            self.tally[f"preview: {action}"] += 1

    def verdicts(self):
        world = self.sim.world
        if isinstance(self.sim, RollbackSimulation):
            writes = world.writes.values()
            done = {name: any(one.copies for one in writes if one.resource == name) for name in "xyn"}
        else:
            done = {key: bool(world.standing[key]) for key in ("k1", "k2")}
        for asked, truth in done.items():
            found = re.search(r'class="verdict"><b[^>]*>(\w+)', self.client.get(f"{BASE}/runs?q={asked}").text)
            word = found[1] if found else "No"
            assert word in ("Unknown", "Yes" if truth else "No"), asked
            self.tally[f"verdict: {word}"] += 1


@pytest.fixture
def read(db, client, settings, monkeypatch):
    settings.AFTERLOG_ACTION_LEASE, settings.AFTERLOG_ACTION_BACKOFF = SETTINGS.action_lease, SETTINGS.action_backoff

    def read(scenario, seeds):
        tally = Counter()
        for seed in seeds:
            with transaction.atomic():
                about = {"secret": SETTINGS.secret.hex(), "pickup_seconds": SETTINGS.pickup_seconds}
                project, user = Project.objects.create(slug=SETTINGS.project, **about), users.ensure_user("oncall")
                members.add_member(project, user, "operator", "test")
                client.force_login(user)
                sim = scenario(seed, InDatabase(project))
                monkeypatch.setattr("ledger.decisions.single.time", SimpleNamespace(time=lambda sim=sim: sim.now))
                Reader(sim, client, tally)
                sim.run()
                transaction.set_rollback(True)
        return tally

    return read


@pytest.mark.parametrize("scenario", [Simulation, RollbackSimulation])
def test_a_few_histories_are_told_as_they_were(read, scenario):
    assert read(scenario, range(3))["committed"]


@pytest.mark.extended
@pytest.mark.timeout(900)
def test_the_inbox_the_runs_page_previews_and_the_search_agree_with_the_world(read):
    tally = read(Simulation, range(3, 80)) + read(RollbackSimulation, range(3, 40))
    reached = ("inbox", "committed", "compensated", "orphaned", "disputed", "nothing stands")
    reached += tuple(f"preview: {action}" for action in ("undo", "manual", "stays", "keep", "run", "blocker"))
    for what in (*reached, "verdict: Yes", "verdict: No", "verdict: Unknown"):
        assert tally[what], what


LIES = {
    "the search takes every step for done": (already_done, "_COMMITTED", ~already_done._COMMITTED),
    "a preview forgets what is in doubt": (previews, "_unsettled", lambda *args: []),
    "the diagnosis counts no write": (diagnosis, "_at_risk", lambda *args: "No write stands."),
}


@pytest.mark.extended
@pytest.mark.parametrize("lie", LIES)
def test_a_planted_lie_is_caught(read, lie, monkeypatch):
    monkeypatch.setattr(*LIES[lie])
    with pytest.raises(AssertionError):
        read(Simulation, range(80))
