from django.db import migrations, models
from django.db.models import Q

from ledger.migrations._columns import add_columns


class Migration(migrations.Migration):
    dependencies = (("ledger", "0011_span_calls"),)

    operations = (
        add_columns("step", twin=str, unanswered=bool),
        add_columns("attempt", seen_since=int),
        migrations.AddIndex("step", models.Index(fields=["twin"], name="step_twin", condition=Q(unanswered=True))),
    )
