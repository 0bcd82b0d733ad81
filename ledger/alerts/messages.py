"""What an alert says. Of all that agents write, only an agent's name is in it, and that cannot act as markup."""

import re
import time
from dataclasses import replace
from datetime import UTC, datetime

from django.conf import settings
from django.utils.timesince import timesince

from ledger.alerts.services import Message
from ledger.models import Alert
from ledger.reads.incidents import Incident, Section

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


def opening(alert: Alert, incident: Incident) -> Message:
    shown = _inert(incident)
    title = f"[{incident.project.slug}] {shown.subject} {shown.happened}"
    return Message(title, f"{shown.sentence} {_ADVICE[incident.section]}", incident.url, "failure", str(alert.pk))


def reminder(alert: Alert, incident: Incident) -> Message:
    first = opening(alert, incident)
    waited = timesince(datetime.fromtimestamp(incident.first_at, UTC), datetime.fromtimestamp(time.time(), UTC))
    text = f"{first.text} It began {' '.join(waited.split())} ago."
    return replace(first, title=f"Still waiting: {first.title}", text=text, tone="warning")


def all_clear(alert: Alert) -> Message:
    link = f"{settings.AFTERLOG_URL}/p/{alert.channel.project.slug}/"
    text = "No run of this incident needs a person any more."
    return Message(f"Cleared: {alert.subject}", text, link, "success", str(alert.pk))


def _inert(incident: Incident) -> Incident:
    name = _ACTIVE.sub("·", incident.agent)
    return replace(incident, agent=name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "…")
