from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("ledger", "0006_forms"),)

    operations = (
        migrations.AddField("channel", "name", models.TextField(default="")),
        migrations.AddField("alert", "told_runs", models.BigIntegerField(default=0)),
        migrations.AddField("alert", "told_blocked", models.BigIntegerField(default=0)),
        migrations.AddField("alert", "follow_ups", models.BigIntegerField(default=0)),
        migrations.AddField("alert", "news_at", models.FloatField(null=True)),
        migrations.AddField("alert", "size", models.BigIntegerField(default=0)),
        # The first sweep lowers these to the true counts, so that an upgrade is not taken for a turn for the worse.
        migrations.RunSQL(
            "UPDATE ledger_alert SET told_runs = 1000000000, told_blocked = 1000000000 WHERE told_at IS NOT NULL",
            migrations.RunSQL.noop,
        ),
        migrations.CreateModel(
            "Ownership",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("agent", models.TextField()),
                ("cause", models.TextField()),
                ("taken_at", models.FloatField()),
                ("seen_at", models.FloatField()),
                ("member", models.ForeignKey("ledger.member", models.CASCADE, related_name="+")),
                ("project", models.ForeignKey("ledger.project", models.CASCADE, "ownerships", db_index=False)),
            ],
            {"constraints": [models.UniqueConstraint(fields=("project", "agent", "cause"), name="ownership_once")]},
        ),
    )
