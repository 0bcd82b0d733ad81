from django.db import migrations, models

from ledger.migrations._columns import add_columns


class Migration(migrations.Migration):
    dependencies = (("ledger", "0009_context"),)

    operations = (
        add_columns("run", started_at=float),
        migrations.RemoveIndex("run", "run_created"),
        migrations.RunSQL("UPDATE ledger_run SET started_at = created_at"),
        migrations.AddIndex("run", models.Index(fields=["project", "started_at", "id"], name="run_started")),
        migrations.AddIndex(
            "run", models.Index(fields=["project", "agent", "started_at", "id"], name="run_agent_started")
        ),
        migrations.AddIndex(
            "run", models.Index(fields=["project", "status", "started_at", "id"], name="run_status_started")
        ),
        migrations.AddIndex(
            "run",
            models.Index(
                fields=["project", "started_at", "id"],
                name="run_attention_started",
                condition=models.Q(needs_attention=True),
            ),
        ),
    )
