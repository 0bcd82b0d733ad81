from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("ledger", "0005_rollbacks"),)

    operations = (
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("answer", models.TextField()),
                ("is_answered", models.BooleanField(default=False)),
                ("keep_answer_until", models.FloatField(db_index=True, null=True)),
                ("keep_until", models.FloatField(db_index=True)),
            ],
        ),
    )
