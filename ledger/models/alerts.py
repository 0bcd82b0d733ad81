"""Where a project's alerts go, and what each of those places has been told. None of this is rebuilt from events."""

import uuid

from django.db import models
from django.db.models import Q

from ledger.models.projects import Project


class Channel(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="channels")
    url = models.TextField()  # Holds tokens and passwords, so nothing shows it.
    service = models.TextField()
    label = models.TextField()
    remind_minutes = models.PositiveIntegerField()  # 0 for never.
    tried_at = models.FloatField(null=True)
    last_error = models.TextField(blank=True)  # Empty if the last try went through.

    def __str__(self) -> str:
        return f"{self.service} ({self.label})"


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

    class Meta:
        constraints = (models.UniqueConstraint(fields=["channel", "incident"], name="alert_once"),)
        indexes = (models.Index(fields=["due_at"], name="alert_due", condition=Q(due_at__isnull=False)),)
