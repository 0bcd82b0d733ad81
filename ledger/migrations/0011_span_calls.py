from django.db import migrations, models

from ledger.migrations._columns import add_columns


class Migration(migrations.Migration):
    dependencies = (("ledger", "0010_run_start"),)

    operations = (
        add_columns("spanlink", call=str, waits=bool),
        migrations.AddIndex("spanlink", models.Index(fields=["project", "call", "waits"], name="span_call")),
    )
