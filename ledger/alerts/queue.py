"""Decides when each channel hears of each incident. As with actions, the table is the queue.

The sweep only marks rows as due. A delivery claims one, looks at the incident afresh, and says what is true then.
"""

import logging
import time

from django.conf import settings
from django.db import transaction
from django.db.models import Max, Min

from ledger.alerts import channels, messages, ownership, topics
from ledger.alerts.services import SEND_SECONDS, Message, Unanswered, Undelivered
from ledger.alerts.topics import Topic
from ledger.db import leases
from ledger.db.leases import Lease
from ledger.db.notify import wake
from ledger.delivery.actions import REQUEUE_SECONDS, SWEEP_BATCH
from ledger.delivery.shares import Party
from ledger.models import Alert, Channel, Event, Project
from ledger.reads import incidents
from ledger.reads.figures.gate_use import Reached
from ledger.reads.incidents import Incident

logger = logging.getLogger(__name__)

LEASE = 4 * SEND_SECONDS  # Room for a slow look-up before the send. After it, the worker is taken for dead.
LONGEST_PAUSE = 300.0  # An open incident's alert is never given up, so a mended channel hears within this.
ALL_CLEAR_TRIES = 20  # About an hour's worth.
UNANSWERED_PAUSE = 60.0  # A message that got no answer has probably arrived, so it is not sent again at once.
# These two are multiples of AFTERLOG_ALERT_GATHER.
MOST_GATHERS = 6  # However long a wave goes on, it holds up a message no longer than this.
FIRST_GAP = 12  # From a message to a follow-up. It doubles with each, so that a trickle of runs is no flood.
LONGEST_GAP = 30 * 60.0
OWNER_CHECK = 60.0  # An owner can go in several ways, so a reminder that is held back looks again this often.


def sweep() -> None:
    """Calls no channel, and is safe to run twice at once."""
    ownership.sweep()
    for project in Project.objects.filter(pk__in=Channel.objects.values("project")):
        _notice(project)
    now = time.time()
    due = Alert.objects.filter(due_at__lte=now, leased_until__lte=now)
    unsent = due.filter(queued_at__lt=now - REQUEUE_SECONDS).order_by("queued_at", "due_at")
    if (ids := list(unsent.values_list("pk", flat=True)[:SWEEP_BATCH])) and not wake.could_double("alerts"):
        wake([str(pk) for pk in ids if unsent.filter(pk=pk).update(queued_at=now)], "ledger.tasks.alert")


def party_of(alert_id: str) -> Party | None:
    found = Alert.objects.filter(pk=alert_id).values_list("channel__project", "channel").first()
    return Party(*found) if found else None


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
    elif (failure := _send(alert, messages.all_clear(alert))) and alert.failures + 1 < ALL_CLEAR_TRIES:
        _retry(lease, alert, failure)
    else:
        lease.held.delete()


def _notice(project: Project) -> None:
    open_now = topics.current(project)
    now = time.time()
    # The all-clear waits too, so that a run which is resumed and dies again at once makes no new incident.
    soon = now + settings.AFTERLOG_ALERT_GATHER
    known = set()
    for alert in list(Alert.objects.filter(channel__project=project)):
        known.add((alert.channel_id, alert.incident))
        # A row that is being delivered, or has just been, is left for the next sweep.
        idle = Alert.objects.filter(pk=alert.pk, cleared=alert.cleared, due_at=alert.due_at, leased_until__lte=now)
        if alert.cleared == (alert.incident in open_now):
            idle.update(cleared=not alert.cleared, due_at=soon, failures=0)
        elif (incident := open_now.get(alert.incident)) and (changes := _changes(alert, incident, now)):
            idle.update(**changes)
    for channel in project.channels.values_list("pk", flat=True):
        new = [
            Alert(
                channel_id=channel,
                incident=key,
                due_at=now if key.startswith(topics.REQUEST) else soon,
                news_at=now,
                size=incident.size if incident else 0,
            )
            for key, incident in open_now.items()
            if (channel, key) not in known
        ]
        if new:
            _open(channel, new)


def _changes(alert: Alert, incident: Incident, now: float) -> dict[str, float]:
    changes: dict[str, float] = {}
    if incident.runs < alert.told_runs:
        changes["told_runs"] = incident.runs
    if incident.blocked < alert.told_blocked:
        changes["told_blocked"] = incident.blocked
    if alert.news_at is None and _is_worse(alert, incident):
        changes |= {"news_at": now, "size": incident.size}
        if not alert.failures:  # Else the next try will say it.
            changes["due_at"] = now + settings.AFTERLOG_ALERT_GATHER
    return changes


def _is_worse(alert: Alert, incident: Incident) -> bool:
    return incident.runs > alert.told_runs or incident.blocked > alert.told_blocked


def _open(channel: int, alerts: list[Alert]) -> None:
    with transaction.atomic():
        # The lock keeps the channel from being removed under the new rows.
        if Channel.objects.select_for_update().filter(pk=channel).first():
            Alert.objects.bulk_create(alerts, ignore_conflicts=True)


def _tell(lease: Lease, alert: Alert, topic: Topic, now: float) -> None:
    counts, is_news = {}, alert.told_at is None
    if isinstance(topic, Incident):
        counts = {"told_runs": topic.runs, "told_blocked": topic.blocked}
        is_news = is_news or _is_worse(alert, topic)
        due_at = _time_for_news(alert, topic, now) if is_news else _time_to_remind(alert, topic, now)
        lease.held.update(size=topic.size, news_at=(alert.news_at or now) if is_news else None)
    else:
        due_at = _next_word(alert, topic)
    if due_at is None or due_at > now:
        lease.release(queued_at=0, cleared=False, due_at=due_at)
        return
    message = messages.opening(alert, topic)
    if is_news:  # First, since a message that got no answer may have arrived, and is owed an all-clear.
        lease.held.update(subject=message.title)
    if alert.told_at is not None:
        message = messages.follow_up(message) if is_news else messages.reminder(message, topic)
    if failure := _send(alert, message):
        _retry(lease, alert, failure)
        return
    follow_ups = alert.follow_ups + (is_news and alert.told_at is not None)
    # Due at once: that delivery reads the interval anew, in case an admin changed it during this one.
    lease.release(
        queued_at=0, cleared=False, told_at=now, due_at=now, failures=0, news_at=None, follow_ups=follow_ups, **counts
    )


def _next_word(alert: Alert, topic: Topic) -> float | None:
    if alert.told_at is None:
        return 0.0
    minutes = 0 if isinstance(topic, Reached) else alert.channel.remind_minutes  # A limit waits for nobody.
    return alert.told_at + minutes * 60 if minutes else None


def _time_for_news(alert: Alert, incident: Incident, now: float) -> float:
    """Of the first alert, or of a follow-up."""
    gather: float = settings.AFTERLOG_ALERT_GATHER
    wave_ends = min(now + gather, (alert.news_at or now) + MOST_GATHERS * gather) if incident.size > alert.size else 0
    if alert.told_at is None:
        return max(wave_ends, _quiet_until(incident, Min))
    gap = min(FIRST_GAP * gather * 2 ** min(alert.follow_ups, 30), LONGEST_GAP)
    follow_up_at: float = max(wave_ends, _quiet_until(incident, Max), alert.told_at + gap)
    reminder_at = _time_to_remind(alert, incident, now)  # News must not put off a reminder.
    return follow_up_at if reminder_at is None else min(follow_up_at, reminder_at)


def _time_to_remind(alert: Alert, incident: Incident, now: float) -> float | None:
    if not alert.channel.remind_minutes or alert.told_at is None:
        return None
    if incidents.owner(incident):
        return now + OWNER_CHECK
    # By agent and not by incident: the runs that a person has dealt with have left it.
    whose = {} if incidents.is_of_all(incident.agent, incident.cause) else {"run__agent": incident.agent}
    decisions = Event.objects.filter(
        project=incident.project, decision=True, recorded_at__gt=alert.told_at, **whose
    ).exclude(type="config")
    acted_at: float = decisions.aggregate(at=Max("recorded_at"))["at"] or alert.told_at
    return max(_quiet_until(incident, Min), acted_at + alert.channel.remind_minutes * 60)


def _quiet_until(incident: Incident, pick: type[Min | Max]) -> float:
    """After an outage of the ledger, its runs' agents may well be alive, and are given time to say so."""
    runs = incidents.runs(incident.project, incident.agent, incident.cause)
    return float(runs.aggregate(at=pick("quiet_until"))["at"] or 0)


def _send(alert: Alert, message: Message) -> Undelivered | None:
    if failure := channels.send(alert.channel, message):
        logger.warning("An alert did not reach channel %s of %s. %s", alert.channel.pk, alert.channel.project, failure)
    return failure


def _retry(lease: Lease, alert: Alert, failure: Undelivered) -> None:
    first = UNANSWERED_PAUSE if isinstance(failure, Unanswered) else settings.AFTERLOG_ACTION_BACKOFF
    pause = min(first * 2 ** min(alert.failures, 30), LONGEST_PAUSE)
    lease.release(queued_at=0, due_at=time.time() + pause, failures=alert.failures + 1)
