from typing import Any

from django.db import migrations, models

from ledger.encryption import EncryptedText, encrypt


def encrypt_addresses(apps: Any, schema_editor: Any) -> None:
    for model, columns in (("Executor", ("url", "secret")), ("Channel", ("url",))):
        rows = apps.get_model("ledger", model).objects
        for row in list(rows.values("pk", *columns)):
            rows.filter(pk=row["pk"]).update(**{name: row[name] and encrypt(row[name]) for name in columns})


class Migration(migrations.Migration):
    dependencies = (("ledger", "0012_twins"),)

    operations = (
        migrations.AddField("stop", "for_admin", models.BooleanField(default=False)),
        migrations.RunPython(encrypt_addresses),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("executor", "url", EncryptedText(blank=True)),
                migrations.AlterField("executor", "secret", EncryptedText(blank=True)),
                migrations.AlterField("channel", "url", EncryptedText()),
            ]
        ),
    )
