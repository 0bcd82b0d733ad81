"""What the events add up to. `ledger.core.state` explains each column, and only `ledger.db.store` writes them."""

import json
from typing import Any

from django.db import models
from django.db.models import Q

from ledger.core.enums import FLAGS, PROJECT_RUN, Effect, State
from ledger.models.projects import Project

# A query reaches a partial index only by repeating its condition. SQLite would not match an IN list of parameters.
PROBLEM = Q(state=State.FAILED.value) | Q(state=State.ORPHANED.value) | Q(disputed=True)
WRITE = ~Q(effect=Effect.READ.value)


class RunQuerySet(models.QuerySet["Run"]):
    def of(self, project: Project) -> "RunQuerySet":
        """The runs that a project's members may see."""
        return self.filter(project=project).exclude(name=PROJECT_RUN)


class Run(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, db_index=False)
    name = models.TextField()
    agent = models.TextField()
    parent = models.TextField()
    managed = models.BooleanField()
    auto_resume = models.BooleanField()
    lease = models.FloatField()
    status = models.TextField()
    reason = models.TextField()
    status_at = models.FloatField()
    status_seq = models.BigIntegerField()
    attempt = models.BigIntegerField()
    live = models.BooleanField()
    lapse_seq = models.BigIntegerField()
    has_plan = models.BooleanField()
    finishing = models.TextField()
    pinned = models.BooleanField()
    acted = models.BooleanField()
    accepted = models.BooleanField()
    barren_attempts = models.BigIntegerField()
    barren_holds = models.BigIntegerField()
    held_until = models.FloatField(null=True)
    resumed_at = models.FloatField()
    earlier_status = models.TextField()
    earlier_reason = models.TextField()
    undoing_groups = models.TextField()
    pausing = models.BooleanField()
    decided_by = models.TextField()
    decided = models.TextField()
    decided_at = models.FloatField(null=True)
    proposed_by = models.TextField()
    proposed_digest = models.TextField()
    proposed_seq = models.BigIntegerField()
    tokens = models.BigIntegerField()
    cost = models.FloatField()
    seconds = models.FloatField()
    described_seq = models.BigIntegerField()
    checkpoint_seq = models.BigIntegerField()
    result_seq = models.BigIntegerField()
    erased_seq = models.BigIntegerField(db_default=0)
    erased_at = models.FloatField(null=True)
    erased_by = models.TextField(db_default="")
    from_log = models.BooleanField(db_default=False)
    seq = models.BigIntegerField()
    head = models.TextField()
    created_at = models.FloatField()
    updated_at = models.FloatField()
    needs_attention = models.BooleanField()
    retained_since = models.FloatField(null=True)
    steps = models.BigIntegerField()
    planned = models.BigIntegerField()
    running = models.BigIntegerField()
    committed = models.BigIntegerField()
    failed = models.BigIntegerField()
    orphaned = models.BigIntegerField()
    compensating = models.BigIntegerField()
    compensated = models.BigIntegerField()
    skipped = models.BigIntegerField()
    writes = models.BigIntegerField()
    standing = models.BigIntegerField()
    blocking = models.BigIntegerField()
    unknown_writes = models.BigIntegerField()
    owed = models.BigIntegerField()
    broken_groups = models.BigIntegerField()
    partial_groups = models.BigIntegerField()
    title = models.TextField()
    labels = models.TextField()
    lease_until = models.FloatField()
    next_timeout = models.FloatField(null=True)
    quiet_until = models.FloatField()
    due_at = models.FloatField(null=True)
    unsealed = models.BooleanField()

    objects = RunQuerySet.as_manager()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["project", "name"], name="run_name"),)
        # None covers a column that every event changes, so PostgreSQL can update the row in place.
        indexes = (
            models.Index(fields=["project", "id"], name="run_newest"),
            models.Index(fields=["project", "status", "status_at"], name="run_status"),
            models.Index(fields=["project", "agent", "id"], name="run_agent"),
            models.Index(fields=["project", "status", "id"], name="run_status_newest"),
            models.Index(fields=["project", "created_at"], name="run_created"),
            models.Index(fields=["project", "id"], name="run_attention", condition=Q(needs_attention=True)),
            models.Index(fields=["project", "agent", "reason"], name="run_incident", condition=Q(needs_attention=True)),
            models.Index(fields=["project", "parent", "id"], name="run_parent"),
            models.Index(fields=["project", "id"], name="run_unsealed", condition=Q(unsealed=True)),
            models.Index(
                fields=["project", "retained_since"], name="run_retained", condition=Q(retained_since__isnull=False)
            ),
            models.Index(fields=["due_at"], name="run_due", condition=Q(due_at__isnull=False)),
        )

    def __str__(self) -> str:
        return self.title or self.name

    @property
    def awaits_second(self) -> bool:
        """One person has approved a compensation, and the run has not moved since."""
        return self.proposed_seq > self.status_seq

    @property
    def counts(self) -> dict[str, int]:
        return {state.value: getattr(self, state) for state in State}


class Step(models.Model):
    pk = models.CompositePrimaryKey("run_id", "name")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    name = models.TextField()
    tool = models.TextField()
    effect = models.TextField()
    idempotent = models.BooleanField()
    key = models.TextField()
    resource = models.TextField()
    match = models.TextField()
    args_print = models.TextField(db_default="")
    group = models.TextField()
    batch = models.TextField()
    after = models.TextField()
    undoes = models.TextField()
    has_undo = models.BooleanField()
    default_undo = models.TextField(db_default="")
    has_probe = models.BooleanField()
    has_expect = models.BooleanField(db_default=False)
    timeout = models.FloatField(null=True)
    estimate_tokens = models.BigIntegerField()
    estimate_cost = models.FloatField()
    estimate_seconds = models.FloatField()
    state = models.TextField()
    reason = models.TextField()
    repaired = models.BooleanField()
    disputed = models.BooleanField()
    late = models.BooleanField()
    no_intent = models.BooleanField()
    unplanned = models.BooleanField()
    changed = models.BooleanField()
    reused = models.BooleanField()
    source_run = models.TextField()
    source_step = models.TextField()
    verdict = models.TextField()
    owed = models.BooleanField()
    undone_at = models.FloatField()
    generation = models.BigIntegerField()
    undo_generation = models.BigIntegerField()
    result_print = models.TextField()
    result_try = models.BigIntegerField()
    tries = models.BigIntegerField()
    attempt = models.BigIntegerField()
    idempotency_key = models.TextField()
    repeats = models.TextField()
    earlier_ok = models.BooleanField()
    granted_at = models.FloatField(null=True)
    deadline = models.FloatField(null=True)
    started_at = models.FloatField(null=True)
    ended_at = models.FloatField(null=True)
    tokens = models.BigIntegerField()
    cost = models.FloatField()
    started_seq = models.BigIntegerField()
    declared_seq = models.BigIntegerField()
    evidence_seq = models.BigIntegerField()
    undo_seq = models.BigIntegerField()
    position = models.BigIntegerField()
    rank = models.BigIntegerField()
    changed_seq = models.BigIntegerField()
    changed_at = models.FloatField()
    blocking = models.BooleanField()
    stands = models.BooleanField()
    watched = models.BooleanField()
    trail = models.TextField()
    title = models.TextField()
    key_text = models.TextField()
    resource_text = models.TextField()
    declaration = models.TextField()
    evidence = models.TextField()

    class Meta:
        indexes = (
            models.Index(fields=["run", "position"], name="step_position"),
            models.Index(fields=["run", "rank"], name="step_rank"),
            models.Index(fields=["run", "rank"], name="step_watched", condition=Q(watched=True)),
            models.Index(fields=["run", "state", "rank"], name="step_state"),
            models.Index(fields=["run", "rank"], name="step_problem", condition=PROBLEM),
            models.Index(fields=["run", "rank"], name="step_write", condition=WRITE),
            models.Index(fields=["run", "undoes"], name="step_undoes", condition=Q(undoes__gt="")),
            models.Index(fields=["run", "group"], name="step_group", condition=Q(group__gt="")),
            models.Index(fields=["key", "reused"], name="step_key", condition=Q(key__gt="")),
            models.Index(fields=["resource", "granted_at"], name="step_resource", condition=Q(resource__gt="")),
        )

    def __str__(self) -> str:
        return self.name

    @property
    def flags(self) -> list[str]:
        return [flag for flag in FLAGS if getattr(self, flag)]

    @property
    def declared(self) -> dict[str, Any]:
        """The declaration as the agent gave it, with `planned_args` if the arguments changed since the plan."""
        fields: dict[str, Any] = json.loads(self.declaration)
        return fields

    def undo_call(self, default: str = "") -> dict[str, Any] | None:
        """Its own undo, or else the tool `default` with the step's arguments."""
        declared = self.declared
        if self.has_undo or not default or declared.get("args") is None:
            return declared.get("undo")
        return {"tool": default, "args": declared["args"]}


class Attempt(models.Model):
    pk = models.CompositePrimaryKey("run_id", "number")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    number = models.BigIntegerField()
    started_at = models.FloatField()
    started_seq = models.BigIntegerField()
    ended_at = models.FloatField(null=True)
    outcome = models.TextField()
    max_tokens = models.BigIntegerField(null=True)
    max_cost = models.FloatField(null=True)
    max_seconds = models.FloatField(null=True)
    max_steps = models.BigIntegerField(null=True)
    reserve = models.FloatField()
    tokens = models.BigIntegerField()
    cost = models.FloatField()
    seconds = models.FloatField()
    steps = models.BigIntegerField()
    commits = models.BigIntegerField()
    writes = models.BigIntegerField()
    repairs = models.BigIntegerField()
    conflicts = models.BigIntegerField()
    loose_tokens = models.BigIntegerField()
    loose_cost = models.FloatField()
    discarded_tokens = models.BigIntegerField()
    discarded_cost = models.FloatField()
    cause_seq = models.BigIntegerField()
    said_seq = models.BigIntegerField()
    short_of = models.TextField(db_default="")
    short_needed = models.FloatField(db_default=0)
    short_left = models.FloatField(db_default=0)
    policy = models.TextField()
    turn = models.TextField()
    cause = models.TextField()
    said = models.TextField()

    def __str__(self) -> str:
        return f"attempt {self.number}"


class Group(models.Model):
    pk = models.CompositePrimaryKey("run_id", "name")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    name = models.TextField()
    state = models.TextField()
    members = models.BigIntegerField()
    committed = models.BigIntegerField()
    troubled = models.BigIntegerField()
    engaged = models.BigIntegerField()
    left = models.BigIntegerField()
    left_tokens = models.BigIntegerField()
    left_cost = models.FloatField()
    left_seconds = models.FloatField()

    def __str__(self) -> str:
        return self.name


class EffectKey(models.Model):
    pk = models.CompositePrimaryKey("project_id", "fingerprint")
    project = models.ForeignKey(Project, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    fingerprint = models.TextField()
    version = models.BigIntegerField()
    generation = models.BigIntegerField()
    undone_at = models.FloatField()

    def __str__(self) -> str:
        return self.fingerprint
