"""Every write paid for this index, and `step_rank` has the same order."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = (("ledger", "0015_narrow_rows"),)

    operations = (migrations.RemoveIndex("step", "step_write"),)
