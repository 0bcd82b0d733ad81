"""Takes the committed steps out of `step_state`, which were nearly all of it."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("ledger", "0016_fewer_indexes"),)

    operations = (
        migrations.RemoveIndex("step", "step_state"),
        migrations.AddIndex(
            "step",
            models.Index(fields=["run", "state", "rank"], name="step_state", condition=~models.Q(state="committed")),
        ),
    )
