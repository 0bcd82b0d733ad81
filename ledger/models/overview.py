"""The Overview's figures. `ledger.rollup` alone writes them, from the records, and no agent's request reads them.

No foreign key has a constraint, as checking one would lock a row that agents write to.
"""

from typing import Any

from django.db import models

from ledger.models.projections import Run
from ledger.models.projects import Project

MINUTE, HOUR, DAY = SPANS = (60, 3600, 86400)
ALL_RUNS = 1 << 62
_LOOSE: dict[str, Any] = {"db_index": False, "db_constraint": False}


class Rollup(models.Model):
    """How far a project has been counted."""

    project = models.OneToOneField(Project, models.DO_NOTHING, primary_key=True, related_name="+", **_LOOSE)
    version = models.BigIntegerField(default=0)  # Each save raises it, so of two workers only one saves.
    seal = models.BigIntegerField()  # The runs that this seal and earlier ones list need no look.
    unread_below = models.BigIntegerField(default=ALL_RUNS)  # The first reading has yet to reach these run ids.
    counted_until = models.FloatField(null=True)  # Every event that was committed by then is counted.


class CountedRun(models.Model):
    """It also holds what the run list sorts by: an index on those columns of a run would slow every write."""

    run = models.OneToOneField(Run, models.DO_NOTHING, primary_key=True, related_name="counted", **_LOOSE)
    project = models.ForeignKey(Project, models.DO_NOTHING, related_name="+", **_LOOSE)
    seq = models.BigIntegerField()
    steps = models.BigIntegerField()
    updated_at = models.FloatField()
    memory = models.TextField()  # A `counting.Memory`, as JSON.

    class Meta:
        indexes = (
            models.Index(fields=["project", "steps", "run"], name="counted_steps"),
            models.Index(fields=["project", "updated_at", "run"], name="counted_updated"),
        )


class CountedStep(models.Model):
    """A step as it was at its run's last counted event. Its own row may be further on.

    Most steps have none: they were committed when they were first counted, and have not changed since.
    """

    pk = models.CompositePrimaryKey("run_id", "name")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", **_LOOSE)
    name = models.TextField()
    facts = models.TextField()  # JSON.


class Tally(models.Model):
    """A figure, or a part of it, in the `span` seconds from `start`."""

    pk = models.CompositePrimaryKey("project_id", "span", "figure", "start", "part")
    project = models.ForeignKey(Project, models.DO_NOTHING, related_name="+", **_LOOSE)
    span = models.BigIntegerField()
    figure = models.TextField()
    start = models.BigIntegerField()
    part = models.TextField()  # Empty for the whole.
    count = models.BigIntegerField()
    seconds = models.FloatField()
    first_run = models.BigIntegerField()  # The ids of its runs lie between these.
    last_run = models.BigIntegerField()


class Contribution(models.Model):
    """This run is behind the tally of this minute."""

    pk = models.CompositePrimaryKey("run_id", "figure", "part", "start")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", **_LOOSE)
    project = models.ForeignKey(Project, models.DO_NOTHING, related_name="+", **_LOOSE)
    figure = models.TextField()
    part = models.TextField()
    start = models.BigIntegerField()

    class Meta:
        indexes = (models.Index(fields=["project", "figure", "part", "start"], name="contribution_period"),)
