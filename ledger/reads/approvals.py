"""Requests for approval, with the calls that they are about."""

import json
import time
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce, Length
from pydantic import Field

from ledger import models
from ledger.core.enums import ApprovalState
from ledger.core.errors import Missing
from ledger.core.json_text import Json, line
from ledger.core.protocol.answers import Document
from ledger.reads import serializers
from ledger.reads.serializers import Name, Time

# The characters in a request's payload.
WEIGHT = Coalesce(
    Subquery(models.Payload.objects.filter(run=OuterRef("run"), seq=OuterRef("asked_seq")).values(size=Length("text"))),
    0,
)


class ApprovalRequest(Document):
    approval: str = Field(validation_alias="id")
    url: str = Field(description="Of its page.")
    run: str
    agent: Name
    step: str
    tool: str
    args: Any = Field(description="Null if they were erased.")
    gates: list[str]
    digest: str = Field(description="Covers the whole call. Send it back with the verdict.")
    state: ApprovalState
    asked_at: Time
    expires_at: Time
    decided_by: Name


def of(project: models.Project) -> QuerySet[models.Approval]:
    return models.Approval.objects.filter(run__project=project).select_related("run__project")


def pending(project: models.Project) -> QuerySet[models.Approval]:
    """The oldest first, and none that the sweep has yet to find expired."""
    # Joined to the project's runs, SQLite would read all of those in place of the few that are pending.
    is_ours = Exists(models.Run.objects.filter(pk=OuterRef("run"), project=project))
    found = models.Approval.objects.filter(is_ours, state=ApprovalState.PENDING.value, expires_at__gt=time.time())
    return found.select_related("run__project").order_by("asked_at", "id")


def named(project: models.Project, name: str) -> models.Approval:
    if (found := of(project).filter(id=line(name)).first()) is None:
        raise Missing("not_found", f"The project has no approval {line(name)}.")
    return found


def payloads(listed: Sequence[models.Approval]) -> list[Json]:
    """Each one's call as its `content`, and the gates as they then were as its `findings`. Empty if erased."""
    wanted = reduce(or_, (Q(run=one.run_id, seq=one.asked_seq) for one in listed[:200]), Q(run__in=[]))
    texts = {
        (run, seq): text for run, seq, text in models.Payload.objects.filter(wanted).values_list("run", "seq", "text")
    }
    found = [json.loads(texts.get((one.run_id, one.asked_seq), '{"content":{},"findings":{}}')) for one in listed[:200]]
    return found + payloads(listed[200:]) if listed[200:] else found  # SQLite limits how deep a condition may be.


def documents(listed: Sequence[models.Approval]) -> list[Json]:
    return [
        ApprovalRequest.of(
            vars(one),
            url=serializers.approval_url(one.run.project, one.id),
            run=one.run.name,
            agent=one.run.owner,
            args=payload["content"].get("args"),
            gates=one.gates.split(),
        )
        for one, payload in zip(listed, payloads(listed), strict=True)
    ]
