import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import ledger.models.projects


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slug", models.SlugField(unique=True)),
                ("secret", models.TextField(default=ledger.models.projects.new_secret)),
                ("pickup_seconds", models.FloatField(default=900)),
                ("allow_auto_resume", models.BooleanField(default=True)),
                ("second_person", models.BooleanField(default=False)),
                ("retention_days", models.PositiveIntegerField(null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="Pulse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seen_at", models.FloatField()),
                ("up_since", models.FloatField()),
            ],
        ),
        migrations.CreateModel(
            name="Residue",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("due_at", models.FloatField()),
                ("rewritten", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Check",
            fields=[
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="ledger.project",
                    ),
                ),
                ("pending", models.BooleanField(default=True)),
                ("leased_until", models.FloatField(default=0)),
                ("checked_at", models.FloatField(null=True)),
                ("runs", models.BigIntegerField(default=0)),
                ("events", models.BigIntegerField(default=0)),
                ("problems", models.JSONField(default=list)),
                ("caveats", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("url", models.TextField()),
                ("service", models.TextField()),
                ("label", models.TextField()),
                ("remind_minutes", models.PositiveIntegerField()),
                ("tried_at", models.FloatField(null=True)),
                ("last_error", models.TextField(blank=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="channels", to="ledger.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="EffectKey",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "project_id", "fingerprint", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("fingerprint", models.TextField()),
                ("version", models.BigIntegerField()),
                ("generation", models.BigIntegerField()),
                ("undone_at", models.FloatField()),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Invitation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("agent", "Agent"),
                            ("viewer", "Viewer"),
                            ("operator", "Operator"),
                            ("admin", "Admin"),
                        ],
                        max_length=16,
                    ),
                ),
                ("label", models.CharField(max_length=100)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "invited_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="invitations", to="ledger.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("agent", models.TextField()),
                ("parent", models.TextField()),
                ("managed", models.BooleanField()),
                ("auto_resume", models.BooleanField()),
                ("lease", models.FloatField()),
                ("status", models.TextField()),
                ("reason", models.TextField()),
                ("status_at", models.FloatField()),
                ("status_seq", models.BigIntegerField()),
                ("attempt", models.BigIntegerField()),
                ("live", models.BooleanField()),
                ("lapse_seq", models.BigIntegerField()),
                ("has_plan", models.BooleanField()),
                ("finishing", models.TextField()),
                ("pinned", models.BooleanField()),
                ("acted", models.BooleanField()),
                ("accepted", models.BooleanField()),
                ("barren_attempts", models.BigIntegerField()),
                ("barren_holds", models.BigIntegerField()),
                ("held_until", models.FloatField(null=True)),
                ("resumed_at", models.FloatField()),
                ("earlier_status", models.TextField()),
                ("earlier_reason", models.TextField()),
                ("undoing_groups", models.TextField()),
                ("pausing", models.BooleanField()),
                ("decided_by", models.TextField()),
                ("decided", models.TextField()),
                ("decided_at", models.FloatField(null=True)),
                ("proposed_by", models.TextField()),
                ("proposed_digest", models.TextField()),
                ("proposed_seq", models.BigIntegerField()),
                ("tokens", models.BigIntegerField()),
                ("cost", models.FloatField()),
                ("seconds", models.FloatField()),
                ("described_seq", models.BigIntegerField()),
                ("checkpoint_seq", models.BigIntegerField()),
                ("result_seq", models.BigIntegerField()),
                ("erased_seq", models.BigIntegerField(db_default=0)),
                ("erased_at", models.FloatField(null=True)),
                ("erased_by", models.TextField(db_default="")),
                ("from_log", models.BooleanField(db_default=False)),
                ("seq", models.BigIntegerField()),
                ("head", models.TextField()),
                ("created_at", models.FloatField()),
                ("updated_at", models.FloatField()),
                ("needs_attention", models.BooleanField()),
                ("retained_since", models.FloatField(null=True)),
                ("steps", models.BigIntegerField()),
                ("planned", models.BigIntegerField()),
                ("running", models.BigIntegerField()),
                ("committed", models.BigIntegerField()),
                ("failed", models.BigIntegerField()),
                ("orphaned", models.BigIntegerField()),
                ("compensating", models.BigIntegerField()),
                ("compensated", models.BigIntegerField()),
                ("skipped", models.BigIntegerField()),
                ("writes", models.BigIntegerField()),
                ("standing", models.BigIntegerField()),
                ("blocking", models.BigIntegerField()),
                ("unknown_writes", models.BigIntegerField()),
                ("owed", models.BigIntegerField()),
                ("broken_groups", models.BigIntegerField()),
                ("partial_groups", models.BigIntegerField()),
                ("title", models.TextField()),
                ("labels", models.TextField()),
                ("lease_until", models.FloatField()),
                ("next_timeout", models.FloatField(null=True)),
                ("quiet_until", models.FloatField()),
                ("due_at", models.FloatField(null=True)),
                ("unsealed", models.BooleanField()),
                (
                    "project",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to="ledger.project"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Payload",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.BigIntegerField()),
                ("text", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Group",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "name", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.TextField()),
                ("state", models.TextField()),
                ("members", models.BigIntegerField()),
                ("committed", models.BigIntegerField()),
                ("troubled", models.BigIntegerField()),
                ("engaged", models.BigIntegerField()),
                ("left", models.BigIntegerField()),
                ("left_tokens", models.BigIntegerField()),
                ("left_cost", models.FloatField()),
                ("left_seconds", models.FloatField()),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.BigIntegerField()),
                ("type", models.TextField()),
                ("request", models.TextField(null=True)),
                ("actor", models.TextField()),
                ("recorded_at", models.FloatField()),
                ("milestone", models.BooleanField()),
                ("decision", models.BooleanField()),
                ("stopped", models.BooleanField(db_default=False)),
                ("hash", models.TextField()),
                ("record", models.TextField()),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.project",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="ledger.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.BigIntegerField()),
                ("started_at", models.FloatField()),
                ("started_seq", models.BigIntegerField()),
                ("ended_at", models.FloatField(null=True)),
                ("outcome", models.TextField()),
                ("max_tokens", models.BigIntegerField(null=True)),
                ("max_cost", models.FloatField(null=True)),
                ("max_seconds", models.FloatField(null=True)),
                ("max_steps", models.BigIntegerField(null=True)),
                ("reserve", models.FloatField()),
                ("tokens", models.BigIntegerField()),
                ("cost", models.FloatField()),
                ("seconds", models.FloatField()),
                ("steps", models.BigIntegerField()),
                ("commits", models.BigIntegerField()),
                ("writes", models.BigIntegerField()),
                ("repairs", models.BigIntegerField()),
                ("conflicts", models.BigIntegerField()),
                ("loose_tokens", models.BigIntegerField()),
                ("loose_cost", models.FloatField()),
                ("discarded_tokens", models.BigIntegerField()),
                ("discarded_cost", models.FloatField()),
                ("cause_seq", models.BigIntegerField()),
                ("said_seq", models.BigIntegerField()),
                ("short_of", models.TextField(db_default="")),
                ("short_needed", models.FloatField(db_default=0)),
                ("short_left", models.FloatField(db_default=0)),
                ("policy", models.TextField()),
                ("turn", models.TextField()),
                ("cause", models.TextField()),
                ("said", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Action",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("type", models.TextField()),
                ("agent", models.TextField()),
                ("seq", models.BigIntegerField()),
                ("position", models.BigIntegerField()),
                ("created_at", models.FloatField()),
                ("step", models.TextField()),
                ("idempotency_key", models.TextField()),
                ("status", models.TextField()),
                ("open", models.BooleanField()),
                ("due_at", models.FloatField(null=True)),
                ("tries", models.BigIntegerField()),
                ("sent_at", models.FloatField(null=True)),
                ("uncertain", models.BooleanField()),
                ("outcome", models.TextField()),
                ("last_error", models.TextField()),
                ("queued_at", models.FloatField(null=True)),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Seal",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "project_id", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.BigIntegerField()),
                ("sealed_at", models.FloatField()),
                ("key", models.TextField()),
                ("hash", models.TextField()),
                ("signature", models.TextField()),
                ("handover", models.TextField(blank=True)),
                ("text", models.TextField()),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="ledger.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SealCopy",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("destination", models.TextField()),
                ("number", models.BigIntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                ("leased_until", models.FloatField(default=0)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ledger.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SignInLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SpanLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("trace", models.CharField(max_length=32)),
                ("span", models.CharField(max_length=16)),
                ("parent", models.CharField(max_length=16)),
                ("is_tool", models.BooleanField()),
                ("is_root", models.BooleanField()),
                ("title", models.TextField()),
                ("tokens", models.BigIntegerField()),
                ("ended_at", models.FloatField(null=True)),
                ("received_at", models.FloatField()),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ledger.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "name", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.TextField()),
                ("tool", models.TextField()),
                ("effect", models.TextField()),
                ("idempotent", models.BooleanField()),
                ("key", models.TextField()),
                ("resource", models.TextField()),
                ("match", models.TextField()),
                ("args_print", models.TextField(db_default="")),
                ("group", models.TextField()),
                ("batch", models.TextField()),
                ("after", models.TextField()),
                ("undoes", models.TextField()),
                ("has_undo", models.BooleanField()),
                ("default_undo", models.TextField(db_default="")),
                ("has_probe", models.BooleanField()),
                ("has_expect", models.BooleanField(db_default=False)),
                ("timeout", models.FloatField(null=True)),
                ("estimate_tokens", models.BigIntegerField()),
                ("estimate_cost", models.FloatField()),
                ("estimate_seconds", models.FloatField()),
                ("state", models.TextField()),
                ("reason", models.TextField()),
                ("repaired", models.BooleanField()),
                ("disputed", models.BooleanField()),
                ("late", models.BooleanField()),
                ("no_intent", models.BooleanField()),
                ("unplanned", models.BooleanField()),
                ("changed", models.BooleanField()),
                ("reused", models.BooleanField()),
                ("source_run", models.TextField()),
                ("source_step", models.TextField()),
                ("verdict", models.TextField()),
                ("owed", models.BooleanField()),
                ("undone_at", models.FloatField()),
                ("generation", models.BigIntegerField()),
                ("undo_generation", models.BigIntegerField()),
                ("result_print", models.TextField()),
                ("result_try", models.BigIntegerField()),
                ("tries", models.BigIntegerField()),
                ("attempt", models.BigIntegerField()),
                ("idempotency_key", models.TextField()),
                ("repeats", models.TextField()),
                ("earlier_ok", models.BooleanField()),
                ("granted_at", models.FloatField(null=True)),
                ("deadline", models.FloatField(null=True)),
                ("started_at", models.FloatField(null=True)),
                ("ended_at", models.FloatField(null=True)),
                ("tokens", models.BigIntegerField()),
                ("cost", models.FloatField()),
                ("started_seq", models.BigIntegerField()),
                ("declared_seq", models.BigIntegerField()),
                ("evidence_seq", models.BigIntegerField()),
                ("undo_seq", models.BigIntegerField()),
                ("position", models.BigIntegerField()),
                ("rank", models.BigIntegerField()),
                ("changed_seq", models.BigIntegerField()),
                ("changed_at", models.FloatField()),
                ("blocking", models.BooleanField()),
                ("stands", models.BooleanField()),
                ("watched", models.BooleanField()),
                ("trail", models.TextField()),
                ("title", models.TextField()),
                ("key_text", models.TextField()),
                ("resource_text", models.TextField()),
                ("declaration", models.TextField()),
                ("evidence", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("incident", models.TextField()),
                ("subject", models.TextField(default="")),
                ("told_at", models.FloatField(null=True)),
                ("cleared", models.BooleanField(default=False)),
                ("due_at", models.FloatField(null=True)),
                ("leased_until", models.FloatField(default=0)),
                ("queued_at", models.FloatField(default=0)),
                ("failures", models.BigIntegerField(default=0)),
                (
                    "channel",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="alerts",
                        to="ledger.channel",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="alert_due")
                ],
                "constraints": [models.UniqueConstraint(fields=("channel", "incident"), name="alert_once")],
            },
        ),
        migrations.CreateModel(
            name="DefaultUndo",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("tool", models.CharField(max_length=200)),
                ("undo", models.CharField(max_length=200)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="default_undos", to="ledger.project"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "tool"), name="default_undo_once")],
            },
        ),
        migrations.CreateModel(
            name="Executor",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("agent", models.TextField()),
                ("url", models.TextField(blank=True)),
                ("secret", models.TextField(blank=True)),
                ("seen_at", models.FloatField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="executors", to="ledger.project"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "agent"), name="executor_agent")],
            },
        ),
        migrations.CreateModel(
            name="Identity",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("issuer", models.TextField()),
                ("subject", models.CharField(max_length=255)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="identities",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("issuer", "subject"), name="identity_once")],
            },
        ),
        migrations.CreateModel(
            name="Key",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("agent", "Agent"),
                            ("viewer", "Viewer"),
                            ("operator", "Operator"),
                            ("admin", "Admin"),
                        ],
                        max_length=16,
                    ),
                ),
                ("label", models.CharField(blank=True, max_length=100)),
                ("prefix", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="keys", to="ledger.project"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("role__in", ["agent", "viewer"]), ("user__isnull", False), _connector="OR"),
                        name="key_that_decides_has_a_user",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("agent", "Agent"),
                            ("viewer", "Viewer"),
                            ("operator", "Operator"),
                            ("admin", "Admin"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="members", to="ledger.project"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("project", "user"), name="member_once"),
                    models.CheckConstraint(
                        condition=models.Q(("role", "agent"), _negated=True), name="member_is_a_person"
                    ),
                ],
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "id"], name="run_newest"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "status", "status_at"], name="run_status"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "agent", "id"], name="run_agent"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "status", "id"], name="run_status_newest"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "created_at"], name="run_created"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("needs_attention", True)), fields=["project", "id"], name="run_attention"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("needs_attention", True)),
                fields=["project", "agent", "reason"],
                name="run_incident",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "parent", "id"], name="run_parent"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("unsealed", True)), fields=["project", "id"], name="run_unsealed"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("retained_since__isnull", False)),
                fields=["project", "retained_since"],
                name="run_retained",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="run_due"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(fields=("project", "name"), name="run_name"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(condition=models.Q(("milestone", True)), fields=["run", "seq"], name="event_milestone"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(condition=models.Q(("stopped", True)), fields=["run", "seq"], name="event_stopped"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("type", "checkpoint")), fields=["run", "seq"], name="event_checkpoint"
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("decision", True)), fields=["project", "recorded_at"], name="event_decision"
            ),
        ),
        migrations.AddConstraint(
            model_name="event",
            constraint=models.UniqueConstraint(
                condition=models.Q(("request__isnull", False)), fields=("run", "request"), name="event_request"
            ),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(fields=["run", "seq", "position"], name="action_order"),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(
                condition=models.Q(("open", True)), fields=["run", "type", "position"], name="action_open"
            ),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="action_due"),
        ),
        migrations.AddConstraint(
            model_name="sealcopy",
            constraint=models.UniqueConstraint(fields=("project", "destination"), name="seal_copy_once"),
        ),
        migrations.AddIndex(
            model_name="spanlink",
            index=models.Index(fields=["project", "received_at"], name="span_age"),
        ),
        migrations.AddConstraint(
            model_name="spanlink",
            constraint=models.UniqueConstraint(fields=("project", "trace", "span"), name="span_once"),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(fields=["run", "position"], name="step_position"),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(fields=["run", "rank"], name="step_rank"),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(condition=models.Q(("watched", True)), fields=["run", "rank"], name="step_watched"),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(fields=["run", "state", "rank"], name="step_state"),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(
                condition=models.Q(("state", "failed"), ("state", "orphaned"), ("disputed", True), _connector="OR"),
                fields=["run", "rank"],
                name="step_problem",
            ),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(
                condition=models.Q(("effect", "read"), _negated=True), fields=["run", "rank"], name="step_write"
            ),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(condition=models.Q(("undoes__gt", "")), fields=["run", "undoes"], name="step_undoes"),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(condition=models.Q(("group__gt", "")), fields=["run", "group"], name="step_group"),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(condition=models.Q(("key__gt", "")), fields=["key", "reused"], name="step_key"),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(
                condition=models.Q(("resource__gt", "")), fields=["resource", "granted_at"], name="step_resource"
            ),
        ),
    ]
