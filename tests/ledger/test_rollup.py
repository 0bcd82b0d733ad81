"""The Overview's figures, as the worker counts them from the events."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event as Signal

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from ledger import append, rollup
from ledger.audit import erase, seals
from ledger.core.apply import needs_attention
from ledger.core.counting import Figure
from ledger.core.state import Run as RunState
from ledger.models import Contribution, CountedRun, CountedStep, Event, Project, Rollup, Run, Seal, Tally
from ledger.reads.figures import overview, uncounted
from ledger.reads.finding import search
from ledger.reads.finding.search import Terms
from tests.simulation.ledgers import SETTINGS, InDatabase
from tests.simulation.simulation import Simulation
from tests.support.desk import PROBE, UNDO, Clock

START = Clock.now


def figures(desk, since=START - 3600, until=START + 86400):
    rollup.count(desk.project)
    return overview.overview(desk.project, since, until)


def totals(desk, **period):
    return {figure: sum(counts) for figure, counts in figures(desk, **period).series.items() if any(counts)}


def behind(desk, figure, **terms):
    return sorted(run.name for run in search.select(desk.project, Terms(had=figure, **terms)).runs)


def stored():
    tallies = Tally.objects.values_list("span", "figure", "start", "part", "count", "first_run", "last_run")
    return sorted(tallies), sorted(Contribution.objects.values_list("run", "figure", "part", "start"))


def test_an_orphan_that_was_repaired_and_a_write_that_was_undone_count_where_they_happened(desk, run):
    run.do("reserve", undo=UNDO)
    run.do("look", effect="read")
    run.ask("charge", undo=UNDO)
    desk.wait(61)
    desk.wait(7200)
    run.repair("charge", "applied")
    run.approve()
    assert desk.undo_all() == ["charge", "reserve"]

    assert totals(desk, until=START + 3600) == {"writes": 1, "orphans": 1}
    assert totals(desk, since=START + 3600) == {"writes": 1, "undos": 2, "approvals": 1}
    assert behind(desk, "orphans", had_until=START + 3600) == ["order"]
    assert behind(desk, "orphans", had_since=START + 3600) == []


def test_each_try_counts_once_and_a_reused_result_or_a_refused_undo_is_no_write(desk, run):
    run.do("pay", "error", key="invoice")
    run.do("pay", "error", key="invoice")
    run.do("pay", key="invoice", undo=UNDO)
    assert desk.managed("other").ask("pay", key="invoice")["decision"] == "done"
    run.finish()
    run.approve()
    desk.execute("error")
    assert run.state("pay") == "committed"
    assert totals(desk) == {"writes": 1, "failures": 2, "approvals": 1}
    assert behind(desk, "writes") == ["order"]


def test_a_failure_stays_with_the_agent_that_had_the_run_then(desk, run):
    run.do("pay", "error")
    run.finish("handoff")
    run.start(agent="second")
    run.do("mail", "unknown")
    run.do("text", "error")
    found = figures(desk)
    assert [tuple(vars(row).values()) for row in found.agents] == [("second", 1, 1), ("shop", 1, 0)]
    assert [row.name for row in found.tools] == ["mail", "pay", "text"]
    assert behind(desk, "failures", had_part="agent:shop") == ["order"]
    assert behind(desk, "orphans", had_part="agent:shop") == []


def test_a_wait_runs_from_the_alert_to_the_first_decision(desk):
    quick, slow, probed = (desk.managed(name) for name in ("quick", "slow", "probed"))
    desk.managed("alone", resume="auto").finish("halted")
    probed.do("charge", "unknown", probe=PROBE)
    slow.do("charge", "unknown")
    for run in (quick, slow):
        run.finish("halted")
    desk.wait(20, sweep=False)
    desk.report(next(action for action in iter(desk.claim, None) if "probe" in action["type"]), "applied")
    quick.close()
    desk.wait(580, sweep=False)
    slow.repair("charge", "applied")
    desk.wait(9000, sweep=False)
    slow.close()

    waits = figures(desk).runs
    assert (waits.decided, waits.undecided) == (2, 1)
    assert waits.mean_seconds == pytest.approx(310, abs=1)
    assert {band.at_least: band.count for band in waits.bands if band.count} == {0: 1, 300: 1}
    assert behind(desk, "runs_decided", had_part="wait:300") == ["slow"]
    assert behind(desk, "runs_undecided") == ["probed"]


def test_a_request_waits_until_its_verdict_or_ends_undecided(desk):
    desk.gate(tool="pay", then="approve", expires=1000)
    asked = {name: desk.managed(name, lease=3600).ask("pay", args={}) for name in ("yes", "no", "never")}
    desk.wait(100)
    desk.decide(asked["yes"])
    desk.decide(asked["no"], approved=False)
    desk.wait(1500)
    found = figures(desk)
    assert (found.calls.decided, found.calls.undecided, found.calls.median.at_least) == (2, 1, 60)
    assert behind(desk, "approvals") == ["yes"]
    assert behind(desk, "calls_undecided") == ["never"]


def test_an_imported_log_counts_when_its_calls_were_made_and_the_future_counts_now(desk):
    then = START - 40 * 86400
    events = [
        {"type": "receipt", "run": "log", "step": "edit", "tool": "edit", "outcome": "ok", "at": then},
        {"type": "intent", "run": "log", "step": "push", "tool": "push", "record": True, "at": then + 5},
        {"type": "receipt", "run": "fast", "step": "edit", "tool": "edit", "outcome": "error", "at": START + 9e6},
    ]
    append.submit(desk.project, "import", events, from_log=True)
    append.lapse(desk.project, "log")
    assert totals(desk, since=then - 60, until=then + 60) == {"writes": 1, "orphans": 1}
    assert totals(desk) == {"failures": 1}


def test_a_run_is_found_whether_it_was_sealed_before_or_after_the_count(desk, run):
    run.do("first")
    assert totals(desk) == {"writes": 1}
    run.do("second")
    seals.seal(desk.project)
    assert not Run.objects.filter(unsealed=True).exists()
    assert uncounted.listed(desk.project) == [run.row.pk]
    assert totals(desk) == {"writes": 2}
    assert totals(desk) == {"writes": 2}
    assert uncounted.listed(desk.project) == []


def test_a_damaged_seal_has_every_run_looked_at(desk, run):
    assert totals(desk) == {}
    run.do("first")
    Run.objects.update(unsealed=False)
    Seal.objects.create(project=desk.project, number=1, sealed_at=0, text='{"heads": 7}')
    assert totals(desk) == {"writes": 1}


def test_what_was_stored_before_the_first_count_is_read_in_turns_and_the_figures_say_so(desk, monkeypatch):
    monkeypatch.setattr(rollup, "RUNS_AT_ONCE", 2)
    for number in range(5):
        desk.managed(f"old-{number}").do("write")
    seals.seal(desk.project)
    rollup.count(desk.project, seconds=0)
    partly = overview.overview(desk.project, START - 60, START + 60)
    assert (partly.behind, partly.counted_until, sum(partly.series[Figure.WRITES])) == (True, None, 2)
    assert (totals(desk), figures(desk).behind) == ({"writes": 5}, False)


def test_the_figures_are_behind_only_if_something_waits_to_be_counted(desk, run):
    rollup.count(desk.project)
    Rollup.objects.update(counted_until=1)
    assert overview.progress(desk.project) == (1, False)
    run.do("write")
    assert overview.progress(desk.project) == (1, True)


def test_two_workers_count_nothing_twice(desk, run, monkeypatch):
    run.do("write")
    read = rollup._Pass._read

    def overtaken(*args, **more):
        monkeypatch.setattr(rollup._Pass, "_read", read)
        rollup.count(desk.project)
        read(*args, **more)

    monkeypatch.setattr(rollup._Pass, "_read", overtaken)
    assert totals(desk) == {"writes": 1}


def test_an_erasure_leaves_the_figures_and_no_value_in_their_tables(desk):
    run = desk.managed(title="marker", labels={"who": "marker"}, policy="marker")
    run.do("pay", "error", args={"to": "marker"}, key="marker", resource="marker", title="marker")
    run.finish("failed", reason="marker")
    before = totals(desk)
    assert "marker" not in str([list(model.objects.values()) for model in (Tally, CountedRun, CountedStep)])
    erase.erase_run(run.row, "oncall", "Asked for")
    rollup.forget()
    assert totals(desk) == before == {"failures": 1}


def test_a_figure_has_the_same_runs_however_many_they_are(desk, monkeypatch):
    for number in range(6):
        desk.managed(f"r{number}").do("pay", "error" if number % 2 else "ok")
        desk.wait(3600, sweep=False)
    rollup.count(desk.project)
    period = {"had_since": START + 60, "had_until": START + 4 * 3600}
    few = behind(desk, "failures", **period)
    monkeypatch.setattr(overview, "FEW", 0)
    assert behind(desk, "failures", **period) == few == ["r1", "r3"]


@pytest.fixture
def real_commits(transactional_db):
    """The triggers would refuse the flush that follows. It installs them again."""
    yield
    with connection.cursor() as cursor:
        cursor.execute("DROP FUNCTION ledger_refuse CASCADE")


@pytest.mark.django_db(transaction=True)
@pytest.mark.postgres_only
def test_a_write_that_commits_after_a_later_one_is_counted_and_the_count_waits_for_no_lock(real_commits):
    project, written, counted = Project.objects.create(slug="shop"), Signal(), Signal()

    def write(run, step):
        append.submit(project, "agent", [{"type": "receipt", "run": run, "step": step, "tool": "t", "outcome": "ok"}])

    def slowly():
        with transaction.atomic():
            write("known", "second")
            write("slow", "first")
            written.set()
            counted.wait(60)
        connection.close()

    def writes():
        rollup.count(project)
        return sum(overview.overview(project).series[Figure.WRITES])

    write("known", "first")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(slowly)
        assert written.wait(60)
        write("quick", "first")
        seals.seal(project)
        assert writes() == 2
        counted.set()
        slow.result()
    seals.seal(project)
    assert writes() == 4


class Counting(InDatabase):
    """Counts after every few transactions, and compares what it has kept with the rows."""

    def __init__(self, project):
        super().__init__(project)
        self.turns = count()

    def transact(self, *args, **more):
        work = super().transact(*args, **more)
        if next(self.turns) % 7 == 0:
            rollup.count(self.project)
            for counted in CountedRun.objects.select_related("run"):
                memory, run = json.loads(counted.memory), counted.run
                assert (memory["blocking"], counted.steps) == (run.blocking, run.steps)
                assert needs_attention(RunState("", blocking=run.blocking, **memory["run"])) == run.needs_attention
        return work


@pytest.mark.extended
@pytest.mark.parametrize("seed", range(3))
def test_a_simulated_history_gives_the_same_figures_counted_as_it_goes_or_afterwards(db, settings, monkeypatch, seed):
    settings.AFTERLOG_ACTION_LEASE, settings.AFTERLOG_ACTION_BACKOFF = SETTINGS.action_lease, SETTINGS.action_backoff
    project = Project.objects.create(
        slug=SETTINGS.project, secret=SETTINGS.secret.hex(), pickup_seconds=SETTINGS.pickup_seconds
    )
    Simulation(seed, Counting(project), gated=True).run()
    rollup.count(project)
    as_it_went = stored()
    rollup.forget()
    monkeypatch.setattr(rollup, "EVENTS_AT_ONCE", 3)
    rollup.count(project)
    assert stored() == as_it_went

    counted = Counter()
    for figure, number in Tally.objects.filter(span=60, part="").values_list("figure", "count"):
        counted[figure] += number
    runs = Run.objects.of(project)
    assert counted["runs"] == len(runs)
    assert counted["writes"] >= sum(run.standing for run in runs)
    assert counted["calls_decided"] == Event.objects.filter(type="verdict").count()
    assert counted["calls_decided"] + counted["calls_undecided"] <= Event.objects.filter(type="request").count()


@pytest.mark.parametrize("is_sealed", [False, True])
def test_idle_projects_share_a_few_queries_and_hide_no_new_event(desk, run, is_sealed):
    def queries():
        rollup.count_all()
        Rollup.objects.update(counted_until=1)
        with CaptureQueriesContext(connection) as made:
            rollup.count_all()
        assert not Rollup.objects.filter(counted_until=1)
        return len(made)

    few = queries()
    Project.objects.bulk_create(Project(slug=f"idle-{number}") for number in range(20))
    assert queries() == few
    run.do("charge")
    if is_sealed:
        seals.seal(desk.project)
    rollup.count_all()
    assert CountedRun.objects.get().seq == run.row.seq


@pytest.mark.parametrize("replays", [0, 210])
def test_a_step_that_was_counted_as_committed_has_no_row_until_it_changes(desk, run, replays):
    run.do("charge", undo=UNDO)
    for _ in range(replays):  # Its trail loses its middle.
        run.ask("charge")
    run.finish()
    assert (totals(desk), CountedStep.objects.count()) == ({"writes": 1}, 0)
    run.approve()
    desk.execute("error")  # It is committed again, which is no second write.
    assert (totals(desk)["writes"], CountedStep.objects.count(), CountedRun.objects.get().steps) == (1, 1, 1)
