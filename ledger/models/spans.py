"""What is remembered of a trace between its batches. It is no part of the record, and is dropped after a day."""

from django.db import models

from ledger.models.projects import Project

REMEMBERED_SECONDS = 86_400  # Longer than an agent's turn and an exporter's retries.
ERASED_LINK = dict.fromkeys(("title", "calls", "call", "user_message", "model_message"), "")


class SpanLink(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    trace = models.CharField(max_length=32)
    span = models.CharField(max_length=16)
    parent = models.CharField(max_length=16)
    is_tool = models.BooleanField()
    is_root = models.BooleanField()
    title = models.TextField()
    tokens = models.BigIntegerField()
    calls = models.TextField()
    user_message = models.TextField()  # These two are each the `digest` of a `SpanMessage`.
    model_message = models.TextField()
    call = models.TextField()
    waits = models.BooleanField()
    started_at = models.FloatField(null=True)
    ended_at = models.FloatField(null=True)
    received_at = models.FloatField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["project", "trace", "span"], name="span_once"),)
        indexes = (
            models.Index(fields=["project", "received_at"], name="span_age"),
            models.Index(fields=["project", "call", "waits"], name="span_call"),
        )


class SpanMessage(models.Model):
    """What a user or a model said, for tool spans that are yet to come. Many spans may share one."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    trace = models.CharField(max_length=32)
    digest = models.CharField(max_length=32)
    text = models.TextField()  # As ASCII JSON, which any database takes.
    received_at = models.FloatField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["project", "trace", "digest"], name="span_message_once"),)
        indexes = (models.Index(fields=["received_at"], name="span_message_age"),)
