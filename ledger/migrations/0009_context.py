from django.db import migrations, models

from ledger.migrations._columns import add_columns


class Migration(migrations.Migration):
    dependencies = (("ledger", "0008_overview"),)

    operations = (
        add_columns("run", trace_id=str, span_id=str),
        add_columns("step", user_message_seq=int, model_message_seq=int, trace_id=str, span_id=str),
        migrations.AddField("project", "trace_url", models.TextField(default="")),
        add_columns("spanlink", calls=str, user_message=str, model_message=str),
        migrations.AddField("spanlink", "started_at", models.FloatField(null=True)),
        migrations.CreateModel(
            "SpanMessage",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", models.ForeignKey("ledger.project", models.CASCADE, related_name="+", db_index=False)),
                ("trace", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("text", models.TextField()),
                ("received_at", models.FloatField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("project", "trace", "digest"), name="span_message_once")
                ],
                "indexes": [models.Index(fields=["received_at"], name="span_message_age")],
            },
        ),
    )
