"""Exports, as Afterlog's verifier sees them and as one written from docs/reference/format.md does. They must agree."""

import itertools
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ledger.audit import seals
from ledger.audit.erase import erase_run
from ledger.audit.export import export
from ledger.audit.proof.verifier import ONE_RUN, UNLISTED
from ledger.core.rules.recovery import decisions
from ledger.decisions import single
from ledger.models import Project
from tests.support import outsider
from tests.support.desk import Clock, Desk
from tests.support.forgery import forged, named, rechained, sha256, verify_export, verify_ledger

SEEDED = {"derandomize": True, "database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
RUNS = ("order", "Order", "übung 🙂")
LENGTH = 5
_projects = itertools.count()

texts = st.text(st.characters(), max_size=12) | st.sampled_from(["\0", "\ud800", "\u2028", "\\u0000", '"\n'])
leaves = st.none() | st.booleans() | st.integers() | st.integers(min_value=2**63) | st.floats() | texts
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3))
ids = st.text(st.characters(categories="LNPS", exclude_characters="/."), min_size=1, max_size=8)


@pytest.fixture
def new_desk(db, settings, tmp_path):
    settings.AFTERLOG_HOME = tmp_path
    return lambda: Desk(Project.objects.create(slug=f"shop-{next(_projects)}"), Clock())


@pytest.fixture
def shop(new_desk):
    """Three runs, an erased one, a change of key, and the seal that an auditor took before the export."""
    desk = new_desk()
    for name in (*RUNS, "erased"):
        run = desk.managed(name)
        run.do("charge", args={"cents": 18400})
        seals.seal(desk.project)
        run.do("mail", args={"to": "cus_81"})
    erase_run(run.row, "oncall", "Asked to")
    seals.rotate("oncall")
    desk.held = seals.seal(desk.project, whole=True).line
    desk.exports = {run: "".join(export(desk.project, "oncall", run)) for run in (None, *RUNS)}
    return desk


def both(text, *held):
    found = verify_export(text, *held)
    assert outsider.verify(text, list(held)) == (not found.problems, named(found)), found.problems
    return found


@pytest.mark.extended
@settings(max_examples=25, **SEEDED)
@given(name=ids, step=ids, value=values, text=texts, cost=st.floats(0, 1e9))
def test_untouched_data_never_fails(new_desk, name, step, value, text, cost):
    desk = new_desk()
    run = desk.managed(name, title=text, labels={"customer": text})
    run.do(step, args=value, result=value, key=f"key {text}", usage={"cost": cost})
    single.decide(run.row, decisions.note, "oncall", f"note {text}")
    before = seals.seal(desk.project, whole=True).line
    for only in (None, name):
        exported = "".join(export(desk.project, "oncall", only))
        after = seals.seal(desk.project, whole=True).line
        for held in ([], [before], [after], [before, after]):
            assert both(exported, *held).problems == []
    assert verify_ledger(desk.project.slug, before).problems == []


# Each takes a run's lines and a place among them, changes the lines, and gives the `seq` that must be named.


def spoil(text, draw):
    at = draw(st.integers(0, len(text) - 1))
    return text[:at] + draw(st.characters().filter(lambda other: other != text[at])) + text[at + 1 :]


def edit_record(lines, at, draw):
    lines[at]["record"] = spoil(lines[at]["record"], draw)
    return at + 1


def edit_record_and_hash(lines, at, draw):
    lines[at]["record"] = forged(lines[at]["record"], actor="someone")
    lines[at]["hash"] = sha256(lines[at]["record"])
    return at + 1


def edit_payload(lines, at, draw):
    lines[at]["payload"] = spoil(lines[at]["payload"], draw)
    return at + 1


def drop_payload(lines, at, draw):
    lines[at]["payload"] = None
    return at + 1


def remove(lines, at, draw):
    del lines[at]
    return at + 1


def insert(lines, at, draw):
    lines.insert(at, dict(lines[at]))
    return at + 1


def reorder(lines, at, draw):
    other = draw(st.integers(0, LENGTH - 1).filter(lambda other: other != at))
    lines[at], lines[other] = lines[other], lines[at]
    return min(at, other) + 1


def cut_tail(lines, at, draw):
    del lines[at:]  # From the first line, this deletes the run.
    return at + 1


def rechain(lines):
    for line, record in zip(lines, rechained([line["record"] for line in lines]), strict=True):
        line.update(record=record, hash=sha256(record))


def move_here(lines, at, draw):
    for line in lines:
        line["record"] = forged(line["record"], project="elsewhere")
    rechain(lines)
    return 1


def rewrite(lines, at, draw):
    lines[at]["payload"] = "{}"
    lines[at]["record"] = forged(lines[at]["record"], payload=sha256("{}"))
    rechain(lines)


TAMPERINGS = (edit_record, edit_record_and_hash, edit_payload, drop_payload, remove, insert, reorder, cut_tail)
TAMPERINGS += (move_here, rewrite)


def text_of(lines):
    count = sum(line.get("kind") == "event" for line in lines)
    return "".join(json.dumps(line | {"events": count} if "events" in line else line) + "\n" for line in lines)


@pytest.mark.parametrize("tamper", TAMPERINGS)
def test_tampering_is_named_by_run_and_seq(shop, tamper):
    @settings(max_examples=25, **SEEDED)
    @given(st.sampled_from(RUNS), st.integers(0, LENGTH - 1), st.booleans(), st.booleans(), st.data())
    def check(run, at, whole_project, without_seals, data):
        lines = [json.loads(line) for line in shop.exports[None if whole_project else run].splitlines()]
        lines = [line for line in lines if not (without_seals and line["kind"] == "seal")]
        first = next(place for place, line in enumerate(lines) if line["kind"] == "event" and line["run"] == run)
        mine = lines[first : first + LENGTH]
        seq = tamper(mine, at, data.draw)
        lines[first : first + LENGTH] = mine
        # A rewrite shows at the first head that a seal gives after it.
        seq = seq or (3 if at < 3 and not without_seals else LENGTH)
        assert named(both(text_of(lines), shop.held)) == {run: seq}

    check()


def test_a_change_to_a_seal_or_to_the_files_shape_fails(shop):
    @settings(max_examples=60, **SEEDED)
    @given(st.data())
    def check(data):
        lines = [json.loads(line) for line in shop.exports[None].splitlines()]
        *earlier, _ = [line for line in lines if line["kind"] == "seal"]
        seal = data.draw(st.sampled_from([line for line in earlier if line != json.loads(shop.held)]))
        field = data.draw(st.sampled_from(["text", "hash", "signature", "rehashed", "removed"]))
        if field == "removed":
            lines.remove(seal)
        elif field == "rehashed":
            seal["text"] = forged(seal["text"], heads=[])
            seal["hash"] = sha256(seal["text"])
        else:
            seal[field] = seal[field][:-1] + ("0" if seal[field][-1] != "0" else "1")
        assert both(text_of(lines), shop.held).problems

    check()
    whole = shop.exports[None].splitlines(keepends=True)
    for broken in (whole[:-1], [*whole, whole[-2]], [*whole[:-1], '{"kind": "remark"}\n', whole[-1]]):
        assert both("".join(broken), shop.held).problems


def test_an_export_holds_no_secret_and_a_runs_holds_no_other_runs_events(shop):
    assert shop.project.secret not in shop.exports[None]
    found = both(shop.exports["Order"], shop.held)
    assert (found.problems, found.caveats, found.runs, found.events, found.seals) == ([], [ONE_RUN], 1, LENGTH, 2)


def test_the_verdict_says_what_no_held_seal_covers(shop):
    assert "cut off a run's end, deleted or added a run" in both(shop.exports[None]).caveats[0]
    found = both(shop.exports[None], shop.held)
    assert (found.problems, found.erased) == ([], LENGTH)
    assert "do not cover 1 event" in found.caveats[0]  # The record of the export itself.


def test_a_seal_of_another_project_proves_nothing(shop, new_desk):
    assert "not of this one" in both(shop.exports[None], seals.seal(new_desk().project).line).problems[0]


def test_an_export_with_no_events_fails(shop):
    for run in (None, "order", "never"):
        heading = json.loads(shop.exports[None].splitlines()[0]) | {"run": run}
        assert "has no events" in both(text_of([heading, {"kind": "end", "events": 0}])).problems[0]


def test_a_runs_export_agrees_only_with_a_seal_that_lists_the_run(new_desk):
    desk = new_desk()
    run = desk.managed("order")
    held = [seals.seal(desk.project).line]
    desk.managed("other")
    held.append(seals.seal(desk.project).line)
    cut_back = "".join(export(desk.project, "oncall", "order"))
    run.do("charge")
    seals.seal(desk.project)
    desk.managed("third")
    unlinked = seals.seal(desk.project).line

    summary = both(cut_back, held[0], unlinked).summary
    assert "agree with seal 1 of" in summary
    assert "UTC, kept elsewhere. Events after that time could have been cut off unnoticed." in summary
    summary = both(cut_back, held[1]).summary
    assert ("agree with seal 1 of" in summary, "chains back to" in summary) == (True, True)
    found = both(cut_back, unlinked)
    assert ("agree" in found.summary, found.caveats) == (False, [ONE_RUN, UNLISTED])
