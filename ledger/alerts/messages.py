"""What an alert says. Of all that agents write, it has only names of agents and runs, which cannot act as markup."""

import re
import time
from dataclasses import replace
from datetime import UTC, datetime

from django.conf import settings
from django.utils.timesince import timesince

from ledger.alerts.services import Message
from ledger.alerts.topics import LIMIT, PROPOSAL, REQUEST, Proposed, Topic
from ledger.core.enums import Reason
from ledger.core.plurals import count
from ledger.models import Alert, Approval, Project
from ledger.reads import incidents, serializers
from ledger.reads.figures.gate_use import Reached
from ledger.reads.incidents import Incident, Section

_LONGEST_NAME = 60
_MOST_NAMED, _LONGEST_LIST = 10, 320  # Runs, and characters: a page in PagerDuty has 1,024 in all.
# Chat and mail programs find a link in a bare dot, a mention in an @, and emphasis in an underscore beside a word.
_ACTIVE = re.compile(r"[^\w -]|(?<![^\W_])_|_(?![^\W_])")
_ADVICE = {
    Section.UNKNOWN: "Settle the steps in doubt, then resume or undo.",
    Section.HALF_DONE: "Work is half done: resume to finish it, or undo it.",
    Section.WAITED: "Resume once what was waited for has cleared.",
    Section.STALLED: "Start the agent, or check its executor.",
    Section.SAFE: "No write stands, so it is safe to resume.",
}


def opening(alert: Alert, topic: Topic) -> Message:
    project, key = alert.channel.project, str(alert.pk)
    if isinstance(topic, Approval):
        who, gates = _inert(topic.run.owner) or "An unnamed agent", ", ".join(map(_inert, topic.gates.split()))
        text = f"A call of {who} has met the gate {gates}, and is not made until a person approves it."
        url = serializers.approval_url(project, topic.id)
        return Message(f"[{project.slug}] {who} asks for an approval", text, url, "warning", key)
    if isinstance(topic, Proposed):
        first, *others = topic.proposals
        what = "several undos" if others else "an undo" if first.run else "a rollback"
        title = f"[{project.slug}] {_inert(first.by)} asks a second person to confirm {what}"
        text = "Nothing of it is undone until another operator approves it."
        return Message(title, text, _inbox(project) if others else first.url, "warning", key)
    if isinstance(topic, Reached):
        text = f"It has refused {count(topic.refusals, 'call')}. Check whether an agent has run away, or raise it."
        return Message(
            f"[{project.slug}] The limit {_inert(topic.gate.name)} is reached", text, topic.url, "warning", key
        )
    shown = replace(topic, agent=_inert(topic.agent))
    advice = "Lift the stop, then resume or undo." if topic.cause == Reason.STOPPED else _ADVICE[topic.section]
    owner = incidents.owner(topic)
    parts = [shown.sentence, _in_doubt(topic), f"{_inert(owner.name)} is on it." if owner else advice]
    title = f"[{project.slug}] {shown.subject} {shown.happened}"
    return Message(title, " ".join(filter(None, parts)), topic.url, "failure", key)


def follow_up(first: Message) -> Message:
    return replace(first, title=f"Worse: {first.title}")


def reminder(first: Message, topic: Topic) -> Message:
    waited = timesince(datetime.fromtimestamp(_began(topic), UTC), datetime.fromtimestamp(time.time(), UTC))
    text = f"{first.text} It began {' '.join(waited.split())} ago."
    return replace(first, title=f"Still waiting: {first.title}", text=text, tone="warning")


def all_clear(alert: Alert) -> Message:
    link = _inbox(alert.channel.project)
    text = "No run of this incident needs a person any more."
    if alert.incident.startswith(REQUEST):
        text = "This request has been decided, has expired or was withdrawn."
    elif alert.incident.startswith(PROPOSAL):
        text = "What was proposed has been confirmed or declined, or no longer stands."
    elif alert.incident.startswith(LIMIT):
        text = "The limit has room again, or was changed."
    return Message(f"Cleared: {alert.subject}", text, link, "success", str(alert.pk))


def _inbox(project: Project) -> str:
    return f"{settings.AFTERLOG_URL}/p/{project.slug}/"


def _began(topic: Topic) -> float:
    if isinstance(topic, Proposed):
        return topic.proposals[0].at
    return topic.asked_at if isinstance(topic, Approval) else topic.first_at


def _in_doubt(incident: Incident) -> str:
    if not incident.blocked:
        return ""
    blocked = incidents.runs(incident.project, incident.agent, incident.cause).filter(blocking__gt=0)
    names = [_inert(name) for name in blocked.order_by("status_at", "pk").values_list("name", flat=True)[:_MOST_NAMED]]
    while len(", ".join(names)) > _LONGEST_LIST:
        names.pop()
    more = f" and {incident.blocked - len(names):,} more" if incident.blocked > len(names) else ""
    return f"In doubt: {', '.join(names)}{more}." if names else ""


def _inert(name: str) -> str:
    name = _ACTIVE.sub("·", name)
    return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "…"
