"""What a report says of simulated histories, against what the simulated outside world knows.

The report is read as Markdown, several times during the storm and once at the end. It may say that it does not know.
Whatever else it says must be so, unless a call landed after it was ruled out, which the ledger then has to flag.
"""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

import pytest

from dashboard.report import effects, markdown, writing
from dashboard.report.subject import Request
from ledger.models import Project
from ledger.reads import step_history
from tests.simulation.ledgers import SETTINGS, InDatabase
from tests.simulation.rollbacks.simulation import RollbackSimulation
from tests.simulation.simulation import BEGINNING, STORM, Simulation

LOOKS_AT = range(20, STORM, 25)  # Seconds into the storm.
SUMMED = {"What stands": "stands?", "What is unknown": "(is|are) unknown", "What was undone": "(was|were) undone"}


class Look(NamedTuple):
    """A report, and the world as it was then."""

    text: str
    remarks: dict  # By section, and then by run and step: one for each row.
    copies: Counter  # By effect, how many times it stood.
    taken_back: Counter


class Watched:
    """Counts the undos that take an effect away, and reads the report now and then."""

    def __init__(self, seed, ledger):
        super().__init__(seed, ledger)
        self.looks, self.taken_back = [], Counter()
        undo = self.world.undo

        def counting(target, key):
            before = self.copies()
            undo(target, key)
            self.taken_back += before - self.copies()

        self.world.undo = counting

    def _advance(self, until):
        for moment in (BEGINNING + seconds for seconds in LOOKS_AT):
            if self.now < moment < until:
                super()._advance(moment)
                self.look()
        super()._advance(until)

    def look(self):
        if not (runs := [name for name in self.scripts if self.store.run(name).seq]):
            return
        text = markdown.render(writing.write(self.ledger.project, Request(runs))).replace("\\", "")
        names = {(step.run, str(step.position)): step.name for step in self.store.all_steps.values()}
        remarks = {title: defaultdict(list) for title in SUMMED}
        for title in SUMMED:
            section = text.partition(f"\n## {title}\n")[2].partition("\n## ")[0]
            lines = [line[1:-1].split("|") for line in section.splitlines() if line.startswith("|")]
            for cells in lines[2:]:
                row = {head.strip(): cell.strip(" `") for head, cell in zip(lines[0], cells, strict=True)}
                run = row.get("Run", runs[0])
                remarks[title][run, names[run, row["Step"]]].append(row["Remarks"])
        self.looks.append(Look(text, remarks, self.copies(), self.taken_back.copy()))

    def was_flagged(self, places):
        records = ((written.record, step) for run, step in places for written in self.store.events.get(run, ()))
        return any(record["changes"].get("steps", {}).get(step, {}).get("disputed") for record, step in records)


class Orders(Watched, Simulation):
    def effects(self):
        found = defaultdict(list)
        for place, call in self.calls.items():
            found[call.effect].append(place)
        return found

    def copies(self):
        return Counter({effect: len(calls) for effect, calls in self.world.standing.items()})


class Rollbacks(Watched, RollbackSimulation):
    def effects(self):
        return {place: [place] for place in self.world.writes}

    def copies(self):
        return Counter({place: len(write.copies) for place, write in self.world.writes.items()})


def check_it_agrees_with_itself(look):
    opening = look.text.partition("\n## ")[0]
    assert "verification" not in opening
    for title, words in SUMMED.items():
        said = re.search(rf"(?<!of its )\b(\d+) (write|outcome)s? {words}\.", opening)
        assert (int(said[1]) if said else 0) == sum(map(len, look.remarks[title].values())), look.text
    times = re.findall(r"(?:Trouble began|Back at work|Recovered)\W+(\d{4}-[\d :-]+\d)", look.text)
    assert times == sorted(times), look.text


def check_it_agrees_with_the_world(sim, look, met):
    stands, unknown, undone = look.remarks.values()
    is_last = look is sim.looks[-1]
    doubted = {*unknown, *((run, sim.store.all_steps[run, step].undoes) for run, step in unknown)}
    for effect, places in sim.effects().items():
        why = f"{effect}\n{look.text}"
        if doubted.intersection(places):
            assert not is_last, why
            met["unknown"] += 1
            continue
        is_flagged = sim.was_flagged(places)
        if is_last or not is_flagged:
            assert any(place in stands for place in places) == bool(look.copies[effect]), why
        undos = [remark for place in places for remark in undone.get(place, ())]
        if not is_flagged:
            # A person sees only that a write is gone, and may say so again of a later try that never landed.
            assert sum("by hand" not in one for one in undos) <= look.taken_back[effect] <= len(undos), why
            assert bool(undos) == bool(look.taken_back[effect]), why
            met.update(how for how in ("again", "rollback", "by hand", "agent") for one in undos if how in one)


@pytest.fixture
def check(db, settings):
    """Runs one history, and gives the kinds of row that it met."""
    settings.AFTERLOG_ACTION_LEASE, settings.AFTERLOG_ACTION_BACKOFF = SETTINGS.action_lease, SETTINGS.action_backoff
    fields = {"slug": SETTINGS.project, "secret": SETTINGS.secret.hex(), "pickup_seconds": SETTINGS.pickup_seconds}

    def check(scenario, seed):
        sim, met = scenario(seed, InDatabase(Project.objects.create(**fields))), Counter()
        sim.run()
        sim.look()
        for look in sim.looks:
            check_it_agrees_with_itself(look)
            check_it_agrees_with_the_world(sim, look, met)
        return set(met)

    return check


QUICK = [
    (Orders, 12, {"again", "unknown"}),
    (Orders, 31, {"again", "by hand"}),
    (Orders, 121, {"agent"}),
    (Rollbacks, 14, {"again", "rollback"}),
    (Rollbacks, 19, {"by hand", "rollback"}),
]
MORE = [
    pytest.param(one, seed, set(), marks=pytest.mark.extended) for one in (Orders, Rollbacks) for seed in range(40, 70)
]


@pytest.mark.parametrize(("scenario", "seed", "meets"), QUICK + MORE)
def test_a_report_says_what_stands_and_what_was_undone_or_that_it_does_not_know(check, scenario, seed, meets):
    assert check(scenario, seed) >= meets


BROKEN = {
    "undos are read off today's rows": (
        step_history,
        "undos",
        lambda runs, real=step_history.undos: [undo for undo in real(runs) if not undo.called_again],
    ),
    "nothing is in doubt": (effects, "IN_DOUBT", effects.UNDER_WAY),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_report_that_lies_is_caught(check, monkeypatch, fault):
    monkeypatch.setattr(*BROKEN[fault])
    with pytest.raises(AssertionError):
        check(Orders, 12)
