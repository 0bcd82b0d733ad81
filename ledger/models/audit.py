"""How far a project's seals have been copied, and what its last verification found. Neither is part of the record."""

from django.db import models

from ledger.models.projects import Project


class SealCopy(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    destination = models.TextField()  # A digest of its address: a new address gets every seal from the first.
    number = models.BigIntegerField(default=0)  # Of the last seal that it took.
    error = models.TextField(blank=True)  # Empty if the last try went through.
    leased_until = models.FloatField(default=0)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["project", "destination"], name="seal_copy_once"),)


class Check(models.Model):
    project = models.OneToOneField(Project, models.CASCADE, related_name="+", primary_key=True)
    pending = models.BooleanField(default=True)
    leased_until = models.FloatField(default=0)
    checked_at = models.FloatField(null=True)
    runs = models.BigIntegerField(default=0)
    events = models.BigIntegerField(default=0)
    problems = models.JSONField(default=list)  # Sentences.
    caveats = models.JSONField(default=list)
