"""What an alert says. Of all that agents write, only an agent's name is in it, and that cannot act as markup."""

import re
import time
from dataclasses import replace
from datetime import UTC, datetime

from django.conf import settings
from django.utils.timesince import timesince

from ledger.alerts.services import Message
from ledger.alerts.topics import LIMIT, REQUEST, Topic
from ledger.core.enums import Reason
from ledger.core.plurals import count
from ledger.models import Alert, Approval
from ledger.reads import serializers
from ledger.reads.gate_use import Reached
from ledger.reads.incidents import Section

_LONGEST_NAME = 60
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
    if isinstance(topic, Reached):
        text = f"It has refused {count(topic.refusals, 'call')}. Check whether an agent has run away, or raise it."
        return Message(
            f"[{project.slug}] The limit {_inert(topic.gate.name)} is reached", text, topic.url, "warning", key
        )
    shown = replace(topic, agent=_inert(topic.agent))
    advice = "Lift the stop, then resume or undo." if topic.cause == Reason.STOPPED else _ADVICE[topic.section]
    return Message(
        f"[{project.slug}] {shown.subject} {shown.happened}", f"{shown.sentence} {advice}", topic.url, "failure", key
    )


def reminder(alert: Alert, topic: Topic) -> Message:
    first, began = opening(alert, topic), topic.asked_at if isinstance(topic, Approval) else topic.first_at
    waited = timesince(datetime.fromtimestamp(began, UTC), datetime.fromtimestamp(time.time(), UTC))
    text = f"{first.text} It began {' '.join(waited.split())} ago."
    return replace(first, title=f"Still waiting: {first.title}", text=text, tone="warning")


def all_clear(alert: Alert) -> Message:
    link = f"{settings.AFTERLOG_URL}/p/{alert.channel.project.slug}/"
    text = "No run of this incident needs a person any more."
    if alert.incident.startswith(REQUEST):
        text = "This request has been decided, has expired or was withdrawn."
    elif alert.incident.startswith(LIMIT):
        text = "The limit has room again, or was changed."
    return Message(f"Cleared: {alert.subject}", text, link, "success", str(alert.pk))


def _inert(name: str) -> str:
    name = _ACTIVE.sub("·", name)
    return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "…"
