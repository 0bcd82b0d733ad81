"""The HTTP requests that stand in for an executor."""

import json

from django.db import models
from django.db.models import Q

from ledger.core.requests import Request
from ledger.models.projects import Project


class HttpRequest(models.Model):
    """A change makes a new row, so that what was approved is what is sent."""

    id = models.TextField(primary_key=True)
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    kind = models.TextField()  # "undo", "probe" or "resume".
    subject = models.TextField()  # The tool, or the agent.
    current = models.BooleanField()
    terms = models.TextField()  # JSON.
    headers = models.TextField()  # JSON, encrypted. Emptied once nothing can send it any more.

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["project", "kind", "subject"], name="request_once", condition=Q(current=True)
            ),
        )

    @property
    def definition(self) -> Request:
        return Request(id=self.id, **json.loads(self.terms))
