"""What must be true after a trial. Each check reads the history, and yields a sentence for each violation."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from subprocess import CompletedProcess

from tests.chaos.oncall import OPEN
from tests.chaos.operators import Standstill
from tests.chaos.plots import GATED, LIMITED, MOST_TEXTS, PRICE, STOPPED, Call
from tests.chaos.revocation import Use
from tests.chaos.witness import Promise
from tests.chaos.world import Deed

ENDS = ("completed", "compensated")
WAKING = ("verdict", "hold", "lapse")  # Whichever comes last, of a verdict and the parking of its run.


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
    calls: dict[str, Call]  # By the name of its effect.
    consents: list[tuple[str, int]]
    verdicts: dict[str, bool]
    standstills: list[Standstill]
    rollbacks: dict[str, str | None]  # The status of each, or None if it was acknowledged and is not listed.
    uses: list[Use]

    def events(self):
        return {(name, event["seq"]): event for name, record in self.ledger.items() for event in record.events}

    def deeds_of(self, tool):
        """Each with how many deeds came before it, and its call's target."""
        for place, deed in enumerate(self.deeds):
            if (call := self.calls[deed.name]).tool == tool:
                yield place, deed, call.target


def lost_events(history):
    stored = history.events()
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
    given = {one["facts"]["approval"]: one["facts"]["approved"] for one in stored.values() if one["type"] == "verdict"}
    for approval in {approval for approval, _ in history.verdicts.items() - given.items()}:
        yield f"The verdict on {approval} was acknowledged, and no event has it."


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
        is_woken = kind in WAKING and any(
            one["type"] == "resume" and one["status"] == "pending" for one in facts.get("actions", {}).values()
        )
        if is_woken or kind == "auto_resume" or (kind == "recovery" and facts["kind"] == "resume"):
            admitted += 1
        elif kind == "start" and facts["decision"] == "go":
            admitted -= 1
        elif kind == "recovery" and "rollback" not in facts:  # A rollback's undo may be overwritten before its turn.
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


def passed_gates(history):
    payments, texts = Counter(), Counter()
    for place, deed, _ in history.deeds_of(GATED):
        payments[deed.name] += deed.change > 0
        approvals = sum(name == deed.name and before <= place for name, before in history.consents)
        if deed.change > 0 and payments[deed.name] > approvals:
            yield f"{deed.run}: payment {deed.name} was made {payments[deed.name]} times on {approvals} approvals."
    for _, deed, number in history.deeds_of(LIMITED):
        texts[number] += deed.change > 0  # An undo gives nothing back.
    yield from (f"{number} got {count} texts." for number, count in texts.items() if count > MOST_TEXTS)


def passed_stops(history):
    """A grant was made after the time in its record, and before its answer was seen."""
    stored = history.events()
    for promise in history.promises:
        event = stored.get((promise.run, promise.seq))
        if (
            event
            and promise.type == "intent"
            and promise.content["tool"] == STOPPED
            and event["facts"].get("decision") == "go"
        ):
            recorded_at = datetime.fromisoformat(event["recorded_at"]).timestamp()
            if any(one.since < recorded_at and promise.made_at < one.until for one in history.standstills):
                yield f"{promise.run}: the intent at seq {promise.seq} was granted during a stop."


def wrong_rollbacks(history):
    """An undo puts back the price from before its write, so only newest first leads back to the first price."""
    prices = defaultdict(list)
    for _, deed, sku in history.deeds_of(PRICE):
        if deed.change > 0:
            prices[sku].append(deed.name)
        elif deed.name in prices[sku]:
            if prices[sku][-1] != deed.name:
                yield f"{sku}: {deed.name} was undone under {prices[sku][-1]}."
            prices[sku].remove(deed.name)
    yield from (f"{sku} was left at {left[-1]}." for sku, left in prices.items() if left)
    for name, status in history.rollbacks.items():
        if status not in ("done", "incomplete"):
            yield f"Rollback {name} is {status or 'lost'}."


def wrong_keys(history):
    for use in history.uses:
        if use.status != (401 if use.is_revoked else 200):
            key = "revoked" if use.is_revoked else "good"
            yield f"Port {use.port} answered {use.status} to {use.what} with a {key} key."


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
    "Effects that passed a gate": passed_gates,
    "Grants during a stop": passed_stops,
    "Rollbacks that went wrong": wrong_rollbacks,
    "Keys wrongly taken or refused": wrong_keys,
    "Answers of 500, or rejections": lambda history: history.unexpected,
    "Stalls that needed a hand": lambda history: history.stalls,
    "Failures of verify or rebuild --check": failed_audits,
}


def violations(history):
    return {name: list(check(history)) for name, check in CHECKS.items()}
