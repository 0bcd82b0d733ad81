"""Where a project's alerts go. Each change is recorded, without the address, since viewers can read the ledger."""

import time

from django.conf import settings
from django.db import transaction

from ledger import encryption
from ledger.alerts import services
from ledger.alerts.services import Message, Undelivered
from ledger.append import configure
from ledger.core.errors import BadConfiguration
from ledger.core.json_text import line
from ledger.delivery import egress
from ledger.models import Channel, Project

REMIND_MINUTES = 30
LONGEST_NAME = 60
LONGEST_REMINDER = 7 * 24 * 60


def add(project: Project, url: str, actor: str, remind_minutes: int = REMIND_MINUTES, name: str = "") -> Channel:
    """The channel also hears of the incidents that are open already."""
    _check_interval(remind_minutes)
    if len(name) > LONGEST_NAME or not name.isprintable():
        raise BadConfiguration(f"A channel's name is at most {LONGEST_NAME} printable characters.")
    destination = services.describe(url)
    try:
        egress.screen(destination.host)
    except egress.Forbidden as error:
        raise BadConfiguration(f"That address cannot be called: {error}") from error
    with transaction.atomic():
        if twin := next((one for one in project.channels.all() if one.url == url), None):
            raise BadConfiguration(f"Channel {twin.pk} has that address already.")
        channel = project.channels.create(
            url=url,
            name=name,
            service=destination.service,
            label=line(destination.label),
            remind_minutes=remind_minutes,
        )
        _record(channel, actor, "channel_added")
    return channel


def find(project: Project, number: int) -> Channel:
    if channel := project.channels.filter(pk=number).first():
        return channel
    raise BadConfiguration(f"Project {project} has no channel {number}.")


@transaction.atomic
def remove(channel: Channel, actor: str) -> None:
    _record(channel, actor, "channel_removed")
    # Locked first, so that the sweep adds no alert between the deletion of its alerts and its own.
    for locked in Channel.objects.select_for_update().filter(pk=channel.pk):
        locked.delete()


@transaction.atomic
def remind_every(channel: Channel, minutes: int, actor: str) -> None:
    _check_interval(minutes)
    channel.remind_minutes = minutes
    Channel.objects.filter(pk=channel.pk).update(remind_minutes=minutes)
    # The delivery that this brings on sends nothing early: it works out the new time.
    channel.alerts.filter(told_at__isnull=False, cleared=False).update(due_at=time.time())
    _record(channel, actor, "channel_changed")


def address(channel: Channel) -> str:
    if isinstance(channel.url, encryption.Locked):
        raise Undelivered(encryption.LOCKED)
    return channel.url


def send(channel: Channel, message: Message) -> Undelivered | None:
    """Returns why it failed, if it did, and keeps that as the channel's last result."""
    failure = None
    try:
        services.send(address(channel), message)
    except Undelivered as undelivered:
        failure = undelivered
    Channel.objects.filter(pk=channel.pk).update(tried_at=time.time(), last_error=str(failure or ""))
    return failure


def send_test(channel: Channel, actor: str) -> Undelivered | None:
    _record(channel, actor, "channel_tested")  # First, so that no message goes out unrecorded.
    slug = channel.project.slug
    text = "This channel works. Nothing needs doing."
    link = f"{settings.AFTERLOG_URL}/p/{slug}/"
    return send(channel, Message(f"[{slug}] A test of Afterlog's alerts", text, link, "info", f"test-{channel.pk}"))


def _check_interval(minutes: int) -> None:
    if not 0 <= minutes <= LONGEST_REMINDER:
        raise BadConfiguration(f"Reminders are 1 to {LONGEST_REMINDER:,} minutes apart, or 0 for none.")


def _record(channel: Channel, actor: str, change: str) -> None:
    label = services.without_people(channel.label)  # The project's chain can never be erased.
    details = {"service": channel.service, "label": label, "remind_minutes": channel.remind_minutes}
    configure(channel.project, actor, change, channel=channel.pk, **details)
