"""Where a project's alerts go, and what each place was told, and who is on an incident. None is rebuilt from events."""

import uuid

from django.db import models
from django.db.models import Q

from ledger.encryption import EncryptedText
from ledger.models.projects import Member, Project


class Channel(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="channels")
    url = EncryptedText()  # Holds tokens and passwords, so nothing shows it.
    service = models.TextField()
    label = models.TextField()
    name = models.TextField(default="")  # An admin's own word for it, if any.
    remind_minutes = models.PositiveIntegerField()  # 0 for never.
    tried_at = models.FloatField(null=True)
    last_error = models.TextField(blank=True)  # Empty if the last try went through.

    def __str__(self) -> str:
        return f"{self.service} ({self.name + ', ' if self.name else ''}{self.label})"


class Alert(models.Model):
    """One incident in one channel, from when the sweep first sees it until the channel has heard that it cleared."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="alerts", db_index=False)
    incident = models.TextField()
    subject = models.TextField(default="")  # What the channel was told. Empty until a message may have reached it.
    told_at = models.FloatField(null=True)
    cleared = models.BooleanField(default=False)
    due_at = models.FloatField(null=True)
    leased_until = models.FloatField(default=0)
    queued_at = models.FloatField(default=0)  # When the sweep last sent Celery a message for it.
    failures = models.BigIntegerField(default=0)  # In a row.
    # The counts that the channel last heard, lowered as runs leave. An incident that passes one has got worse.
    told_runs = models.BigIntegerField(default=0)
    told_blocked = models.BigIntegerField(default=0)
    follow_ups = models.BigIntegerField(default=0)
    news_at = models.FloatField(null=True)  # When the sweep first saw what the channel has yet to hear.
    size = models.BigIntegerField(default=0)  # At the last look, to tell whether a wave is still coming in.

    class Meta:
        constraints = (models.UniqueConstraint(fields=["channel", "incident"], name="alert_once"),)
        indexes = (models.Index(fields=["due_at"], name="alert_due", condition=Q(due_at__isnull=False)),)


class Ownership(models.Model):
    """Who is on an incident. A row may outlast that: `incidents.ownerships` has those that hold."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="ownerships", db_index=False)
    agent = models.TextField()
    cause = models.TextField()
    member = models.ForeignKey(Member, models.CASCADE, related_name="+")
    taken_at = models.FloatField()
    seen_at = models.FloatField()  # When the incident was last known to be the one that was taken.

    class Meta:
        constraints = (models.UniqueConstraint(fields=["project", "agent", "cause"], name="ownership_once"),)

    @property
    def name(self) -> str:
        return self.member.user.get_username()
