"""Decides when each channel hears of each incident. As with actions, the table is the queue.

The sweep only marks rows as due. A delivery claims one, looks at the incident afresh, and says what is true then.
"""

import logging
import time

from django.conf import settings
from django.db import transaction
from django.db.models import Max, Min

from ledger.alerts import channels, messages, topics
from ledger.alerts.services import SEND_SECONDS, Message
from ledger.alerts.topics import Topic
from ledger.db import leases
from ledger.db.leases import Lease
from ledger.db.notify import wake
from ledger.delivery.actions import REQUEUE_SECONDS, SWEEP_BATCH
from ledger.models import Alert, Approval, Channel, Event, Project
from ledger.reads import incidents
from ledger.reads.incidents import Incident

logger = logging.getLogger(__name__)

LEASE = 4 * SEND_SECONDS  # Room for a slow look-up before the send. After it, the worker is taken for dead.
LONGEST_PAUSE = 300.0  # An open incident's alert is never given up, so a mended channel hears within this.
ALL_CLEAR_TRIES = 20  # About an hour's worth.


def sweep() -> None:
    """Calls no channel, and is safe to run twice at once."""
    for project in Project.objects.filter(pk__in=Channel.objects.values("project")):
        _notice(project)
    now = time.time()
    unsent = Alert.objects.filter(due_at__lte=now, leased_until__lte=now, queued_at__lt=now - REQUEUE_SECONDS).order_by(
        "due_at"
    )
    ids = unsent.values_list("pk", flat=True)[:SWEEP_BATCH]
    wake([str(pk) for pk in ids if unsent.filter(pk=pk).update(queued_at=now)], "ledger.tasks.alert")


def deliver(alert_id: str) -> None:
    """Safe to call at any time, and any number of times."""
    now = time.time()
    lease = leases.take(Alert.objects.filter(pk=alert_id), now, LEASE, due_at__lte=now)
    alert = lease and lease.held.select_related("channel__project").first()  # Its channel may just have been removed.
    if not lease or not alert:
        return
    if topic := topics.find(alert.channel.project, alert.incident):
        _tell(lease, alert, topic, now)
    elif not alert.subject:
        lease.held.delete()
    elif not alert.cleared:
        lease.release(queued_at=0, cleared=True, due_at=now + settings.AFTERLOG_ALERT_GATHER, failures=0)
    elif _send(alert, messages.all_clear(alert)) or alert.failures + 1 >= ALL_CLEAR_TRIES:
        lease.held.delete()
    else:
        _retry(lease, alert)


def _notice(project: Project) -> None:
    open_now = topics.current(project)
    now = time.time()
    # The all-clear waits too, so that a run which is resumed and dies again at once makes no new incident.
    soon = now + settings.AFTERLOG_ALERT_GATHER
    known = set()
    rows = Alert.objects.filter(channel__project=project).values_list("pk", "channel", "incident", "cleared")
    for pk, channel, key, cleared in list(rows):
        known.add((channel, key))
        if cleared == (key in open_now):  # A row that is being delivered is left for the next sweep.
            idle = Alert.objects.filter(pk=pk, cleared=cleared, leased_until__lte=now)
            idle.update(cleared=not cleared, due_at=soon, failures=0)
    for channel in project.channels.values_list("pk", flat=True):
        if new := [key for key in open_now if (channel, key) not in known]:
            _open(channel, {key: now if key.startswith(topics.REQUEST) else soon for key in new})


def _open(channel: int, due: dict[str, float]) -> None:
    with transaction.atomic():
        # The lock keeps the channel from being removed under the new rows.
        if Channel.objects.select_for_update().filter(pk=channel).first():
            alerts = [Alert(channel_id=channel, incident=key, due_at=due_at) for key, due_at in due.items()]
            Alert.objects.bulk_create(alerts, ignore_conflicts=True)


def _tell(lease: Lease, alert: Alert, topic: Topic, now: float) -> None:
    due_at = _next_word(alert, topic)
    if due_at is None or due_at > now:
        lease.release(queued_at=0, cleared=False, due_at=due_at)
        return
    opening = messages.opening(alert, topic)
    if alert.told_at is None:  # First, since a message that got no answer may have arrived, and is owed an all-clear.
        lease.held.update(subject=opening.title)
    if _send(alert, opening if alert.told_at is None else messages.reminder(alert, topic)):
        # Due at once: that delivery reads the interval anew, in case an admin changed it during this one.
        lease.release(queued_at=0, cleared=False, told_at=now, due_at=now, failures=0)
    else:
        _retry(lease, alert)


def _next_word(alert: Alert, topic: Topic) -> float | None:
    if isinstance(topic, Incident):
        return _next_word_of_runs(alert, topic)
    if alert.told_at is None:
        return 0.0
    minutes = alert.channel.remind_minutes if isinstance(topic, Approval) else 0  # A limit waits for nobody.
    return alert.told_at + minutes * 60 if minutes else None


def _next_word_of_runs(alert: Alert, incident: Incident) -> float | None:
    # After an outage of the ledger, its runs' agents may well be alive, and are given time to say so.
    runs = incidents.runs(incident.project, incident.agent, incident.cause)
    quiet_until: float = runs.aggregate(at=Min("quiet_until"))["at"] or 0.0
    if alert.told_at is None:
        return quiet_until
    if not alert.channel.remind_minutes:
        return None
    # By agent and not by incident: the runs that a person has dealt with have left it.
    whose = {} if incidents.is_of_all(incident.agent, incident.cause) else {"run__agent": incident.agent}
    decisions = Event.objects.filter(
        project=incident.project, decision=True, recorded_at__gt=alert.told_at, **whose
    ).exclude(type="config")
    acted_at: float = decisions.aggregate(at=Max("recorded_at"))["at"] or alert.told_at
    return max(quiet_until, acted_at + alert.channel.remind_minutes * 60)


def _send(alert: Alert, message: Message) -> bool:
    if error := channels.send(alert.channel, message):
        logger.warning("An alert did not reach channel %s of %s. %s", alert.channel.pk, alert.channel.project, error)
    return not error


def _retry(lease: Lease, alert: Alert) -> None:
    pause = min(settings.AFTERLOG_ACTION_BACKOFF * 2 ** min(alert.failures, 30), LONGEST_PAUSE)
    lease.release(queued_at=0, due_at=time.time() + pause, failures=alert.failures + 1)
