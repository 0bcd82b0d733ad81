"""What is remembered of a trace between its batches. It is no part of the record, and is dropped after a day."""

from django.db import models

from ledger.models.projects import Project


class SpanLink(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    trace = models.CharField(max_length=32)
    span = models.CharField(max_length=16)
    parent = models.CharField(max_length=16)
    is_tool = models.BooleanField()
    is_root = models.BooleanField()
    title = models.TextField()
    tokens = models.BigIntegerField()
    ended_at = models.FloatField(null=True)
    received_at = models.FloatField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["project", "trace", "span"], name="span_once"),)
        indexes = (models.Index(fields=["project", "received_at"], name="span_age"),)
