"""What must be true after a trial. Each check reads the history, and yields a sentence for each violation."""

from collections import Counter
from dataclasses import dataclass
from subprocess import CompletedProcess

from tests.chaos.oncall import OPEN
from tests.chaos.witness import Promise
from tests.chaos.world import Deed

ENDS = ("completed", "compensated")


@dataclass
class Record:
    """A run, as the API tells it."""

    run: dict
    events: list[dict]
    steps: list[dict]
    actions: list[dict]


@dataclass
class History:
    ledger: dict[str, Record]
    promises: list[Promise]
    outcomes: dict[str, str]
    unexpected: list[str]
    deeds: list[Deed]
    wanted: dict[str, list[str]]  # The effects that each run set out to have.
    audits: dict[str, CompletedProcess]
    stalls: list[str]


def lost_events(history):
    stored = {(name, event["seq"]): event for name, record in history.ledger.items() for event in record.events}
    for promise in history.promises:
        event = stored.get((promise.run, promise.seq))
        if not (
            event and event["type"] == promise.type and promise.content.items() <= (event["content"] or {}).items()
        ):
            found = f"another {event['type']}" if event else "nothing"
            yield f"{promise.run}: a {promise.type} was acknowledged at seq {promise.seq}, where there is {found}."
    ended = {
        event["facts"]["action"]: event["facts"]["outcome"] for event in stored.values() if event["type"] == "action"
    }
    resumes = {one["action"] for record in history.ledger.values() for one in record.actions if one["type"] == "resume"}
    for action, outcome in history.outcomes.items():
        if action not in resumes and ended.get(action) != outcome:  # A resume ends with a `start` and not a result.
            yield f"Action {action} was acknowledged as {outcome}, and no event says so."


def doubled_events(history):
    for name, record in history.ledger.items():
        ids = Counter((event["content"] or {}).get("id") for event in record.events)
        yield from (
            f"{name}: request {one} is stored {count} times." for one, count in ids.items() if one and count > 1
        )


def repeated_effects(history):
    standing = Counter()
    for deed in history.deeds:
        standing[deed.name] += deed.change
        if deed.change > 0 and standing[deed.name] > 1:
            yield f"{deed.run}: effect {deed.name} was repeated by step {deed.step}."
        elif deed.change < 0 and standing[deed.name] < 0:
            yield f"{deed.run}: effect {deed.name} was undone when it did not stand."


def disagreements(history):
    by_step, by_name = Counter(), Counter()
    for deed in history.deeds:
        by_step[deed.run, deed.step] += deed.change
        by_name[deed.name] += deed.change
    for name, record in history.ledger.items():
        for step in record.steps:
            if step["effect"] == "read":
                continue
            done = by_step.pop((name, step["step"]), 0)
            committed, reused = step["state"] == "committed", "reused" in step["flags"]
            if done != (committed and not reused) or (committed and by_name[step["args"]["name"]] < 1):
                yield f"{name}: step {step['step']} is {step['state']}{', reused' * reused}; the world counts {done}."
        if record.run["status"] == "completed":
            missing = (effect for effect in history.wanted[name] if by_name[effect] < 1)
            yield from (f"{name} is completed, and effect {effect} does not stand." for effect in missing)
    yield from (f"{run}: step {step} acted, and is not in the ledger." for run, step in by_step)


def unended_recoveries(history):
    for name in history.wanted:
        if not (record := history.ledger.get(name)):
            yield f"{name} is not in the ledger."
            continue
        if record.run["status"] not in ENDS or record.run["needs_attention"]:
            yield f"{name} was left {record.run['status']}, with {record.run['counts']}."
        for action in record.actions:
            if action["status"] in OPEN:
                yield f"{name}: a {action['type']} action is still {action['status']}."
        yield from _unanswered_approvals(name, record.events)


def _unanswered_approvals(name, events):
    """Each resume admits one start, and each approved undo is heard of unless an earlier one failed."""
    admitted, undos = 1, set()  # The first start needs no approval.
    for event in events:
        kind, facts = event["type"], event["facts"]
        if kind == "auto_resume" or (kind == "recovery" and facts["kind"] == "resume"):
            admitted += 1
        elif kind == "start" and facts["decision"] == "go":
            admitted -= 1
        elif kind == "recovery":
            undos |= {step["step"] for step in event["content"]["preview"]["steps"] if step["action"] == "undo"}
        elif kind == "action" and facts["kind"] == "compensate":
            undos = undos - {event["step"]} if facts["outcome"] == "ok" else set()
        elif kind in ("repair", "dispute"):  # A step in doubt stops the compensation, and is approved anew.
            undos = set()
        if admitted not in (0, 1):
            break
    if admitted:
        yield f"{name}: {'a resume led to no start' if admitted > 0 else 'an attempt started without a resume'}."
    yield from (f"{name}: the approved undo of step {step} never ended." for step in sorted(undos))


def failed_audits(history):
    for name, done in history.audits.items():
        if done.returncode:
            yield f"`afterlog {name}` exited with {done.returncode}: {(done.stdout + done.stderr).strip()[:500]}"


CHECKS = {
    "Acknowledged events lost": lost_events,
    "Events stored twice": doubled_events,
    "Effects or undos repeated": repeated_effects,
    "States that the world contradicts": disagreements,
    "Runs or recoveries not ended": unended_recoveries,
    "Answers of 500, or rejections": lambda history: history.unexpected,
    "Stalls that needed a hand": lambda history: history.stalls,
    "Failures of verify or rebuild --check": failed_audits,
}


def violations(history):
    return {name: list(check(history)) for name, check in CHECKS.items()}
