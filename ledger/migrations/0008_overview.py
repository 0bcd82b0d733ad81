"""Adds the Overview's tables. The worker fills them from the events, so the upgrade does not wait for that."""

from typing import Any

from django.db import migrations, models

from ledger.migrations._columns import fields

_LOOSE: dict[str, Any] = {"on_delete": models.DO_NOTHING, "db_index": False, "db_constraint": False}


def of(owner: str) -> tuple[str, Any]:
    return owner, models.ForeignKey(f"ledger.{owner}", related_name="+", **_LOOSE)


def one_for_each(owner: str, related_name: str) -> tuple[str, Any]:
    key: dict[str, Any] = {"primary_key": True, "serialize": False, "related_name": related_name}
    return owner, models.OneToOneField(f"ledger.{owner}", **key, **_LOOSE)


def keyed_by(*names: str) -> tuple[str, Any]:
    return "pk", models.CompositePrimaryKey(*names, blank=True, editable=False, primary_key=True, serialize=False)


class Migration(migrations.Migration):
    dependencies = (("ledger", "0007_ownership"),)

    operations = (
        migrations.CreateModel(
            "Rollup",
            [
                one_for_each("project", "+"),
                ("version", models.BigIntegerField(default=0)),
                ("seal", models.BigIntegerField()),
                ("unread_below", models.BigIntegerField(default=1 << 62)),
                ("counted_until", models.FloatField(null=True)),
            ],
        ),
        migrations.CreateModel(
            "CountedRun",
            [one_for_each("run", "counted"), of("project"), *fields(seq=int, steps=int, updated_at=float, memory=str)],
            options={
                "indexes": [
                    models.Index(fields=["project", "steps", "run"], name="counted_steps"),
                    models.Index(fields=["project", "updated_at", "run"], name="counted_updated"),
                ]
            },
        ),
        migrations.CreateModel("CountedStep", [keyed_by("run_id", "name"), of("run"), *fields(name=str, facts=str)]),
        migrations.CreateModel(
            "Tally",
            [
                keyed_by("project_id", "span", "figure", "start", "part"),
                of("project"),
                *fields(span=int, figure=str, start=int, part=str),
                *fields(count=int, seconds=float, first_run=int, last_run=int),
            ],
        ),
        migrations.CreateModel(
            "Contribution",
            [
                keyed_by("run_id", "figure", "part", "start"),
                of("run"),
                of("project"),
                *fields(figure=str, part=str, start=int),
            ],
            options={
                "indexes": [models.Index(fields=["project", "figure", "part", "start"], name="contribution_period")]
            },
        ),
    )
