"""What the events add up to. `ledger.core.state` explains each column, and only `ledger.db.store` writes them."""

from typing import Any

from django.db import models
from django.db.models import Q

from ledger.core import payload_fields
from ledger.core.enums import FLAGS, PROJECT_RUN, Effect, State
from ledger.models import columns
from ledger.models.projects import Project

# A query reaches a partial index only by repeating its condition. SQLite would not match an IN list of parameters.
PROBLEM = Q(state=State.FAILED.value) | Q(state=State.ORPHANED.value) | Q(disputed=True)
IN_DOUBT = Q(state=State.ORPHANED.value) | Q(disputed=True)
_BLOCKING_ORPHAN = Q(blocking=True, state=State.ORPHANED.value)
UNDER_WAY = Q(state__in=[State.RUNNING, State.COMPENSATING])
WRITE = ~Q(effect=Effect.READ.value)
_UNCOMMITTED = ~Q(state=State.COMMITTED.value)  # Most steps end committed, so `step_state` leaves those out.


def in_state(*states: State) -> Q:
    """Of steps. Committed ones are found by passing over the others."""
    return Q(state__in=states) & (Q() if State.COMMITTED in states else _UNCOMMITTED)


def owned_by(agent: str, prefix: str = "") -> Q:
    """As `Run.owner`. Any run, if the agent is empty."""
    first, latest = f"{prefix}first_agent", f"{prefix}agent"
    return Q(**{first: agent}) | Q(**{first: "", latest: agent}) if agent else Q()


class RunQuerySet(models.QuerySet["Run"]):
    def of(self, project: Project) -> "RunQuerySet":
        """The runs that a project's members may see."""
        return self.filter(project=project).exclude(name=PROJECT_RUN)


class Run(columns.Run, models.Model):
    project = models.ForeignKey(Project, models.PROTECT, db_index=False)

    objects = RunQuerySet.as_manager()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["project", "name"], name="run_name"),)
        # None covers a column that every event changes, so PostgreSQL can update the row in place.
        indexes = (
            models.Index(fields=["project", "id"], name="run_newest"),
            models.Index(fields=["project", "status", "status_at"], name="run_status"),
            models.Index(fields=["project", "agent", "id"], name="run_agent"),
            models.Index(fields=["project", "status", "id"], name="run_status_newest"),
            models.Index(fields=["project", "started_at", "id"], name="run_started"),
            models.Index(fields=["project", "agent", "started_at", "id"], name="run_agent_started"),
            models.Index(fields=["project", "status", "started_at", "id"], name="run_status_started"),
            models.Index(
                fields=["project", "started_at", "id"], name="run_attention_started", condition=Q(needs_attention=True)
            ),
            models.Index(fields=["project", "id"], name="run_attention", condition=Q(needs_attention=True)),
            models.Index(fields=["project", "agent", "reason"], name="run_incident", condition=Q(needs_attention=True)),
            models.Index(fields=["project", "parent", "id"], name="run_parent"),
            models.Index(fields=["project", "id"], name="run_unsealed", condition=Q(unsealed=True)),
            models.Index(
                fields=["project", "retained_since"], name="run_retained", condition=Q(retained_since__isnull=False)
            ),
            models.Index(fields=["project", "id"], name="run_proposed", condition=Q(proposed_seq__gt=0)),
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


class Step(columns.Step, models.Model):
    pk = models.CompositePrimaryKey("run_id", "name")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)  # type: ignore[assignment]

    class Meta:
        indexes = (
            models.Index(fields=["run", "position"], name="step_position"),
            models.Index(fields=["run", "rank"], name="step_rank"),
            models.Index(fields=["run", "rank"], name="step_watched", condition=Q(watched=True)),
            models.Index(fields=["run", "state", "rank"], name="step_state", condition=_UNCOMMITTED),
            models.Index(fields=["run", "rank"], name="step_problem", condition=PROBLEM),
            models.Index(fields=["run", "undoes"], name="step_undoes", condition=Q(undoes__gt="")),
            models.Index(fields=["run", "group"], name="step_group", condition=Q(group__gt="")),
            models.Index(fields=["key", "reused"], name="step_key", condition=Q(key__gt="")),
            models.Index(fields=["resource", "granted_at"], name="step_resource", condition=Q(resource__gt="")),
            models.Index(fields=["resource", "commutes", "mark"], name="step_mark", condition=Q(mark__gt=0)),
            models.Index(fields=["resource"], name="step_unsettled", condition=Q(mark__gt=0, watched=True)),
            models.Index(fields=["run", "tool", "position"], name="step_orphan", condition=_BLOCKING_ORPHAN),
            models.Index(
                fields=["run", "tool", "resource", "position"], name="step_orphan_resource", condition=_BLOCKING_ORPHAN
            ),
            models.Index(fields=["twin"], name="step_twin", condition=Q(unanswered=True)),
            models.Index(
                fields=["likeness", "seen_in", "position"], name="step_likeness", condition=Q(likeness__gt="")
            ),
            models.Index(
                fields=["family", "seen_in", "position"], name="step_family", condition=Q(family__gt="", stands=True)
            ),
        )

    @property
    def flags(self) -> list[str]:
        return [flag for flag in FLAGS if getattr(self, flag)]

    @property
    def declared(self) -> dict[str, Any]:
        """The declaration as the agent gave it, with `planned_args` if the arguments changed since the plan."""
        return payload_fields.declared(self)

    def undo_call(self, default: str = "") -> dict[str, Any] | None:
        """Its own undo, or else the tool `default` with the step's arguments."""
        declared = self.declared
        if self.has_undo or not default or declared.get("args") is None:
            return declared.get("undo")
        return {"tool": default, "args": declared["args"]}


class Attempt(columns.Attempt, models.Model):
    pk = models.CompositePrimaryKey("run_id", "number")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)  # type: ignore[assignment]


class Group(columns.Group, models.Model):
    pk = models.CompositePrimaryKey("run_id", "name")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)  # type: ignore[assignment]


class Pointer(columns.Pointer, models.Model):
    pk = models.CompositePrimaryKey("run_id", "name")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)  # type: ignore[assignment]


class EffectKey(columns.EffectKey, models.Model):
    pk = models.CompositePrimaryKey("project_id", "fingerprint")
    project = models.ForeignKey(Project, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
