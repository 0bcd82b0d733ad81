from typing import Any

from django.conf import settings
from django.db import migrations, models

from ledger.core.errors import BadConfiguration
from ledger.encryption import EncryptedText, encrypt


def encrypt_addresses(apps: Any, schema_editor: Any) -> None:
    for model, columns in (("Executor", ("url", "secret")), ("Channel", ("url",))):
        rows = apps.get_model("ledger", model).objects
        # Whichever machine starts first migrates, and the key in its own data folder may be known to no other.
        if (
            schema_editor.connection.vendor == "postgresql"
            and not settings.SECRET_KEY_IS_GIVEN
            and rows.exclude(url="").exists()
        ):
            raise BadConfiguration(
                "This upgrade encrypts executors' and channels' addresses. Set AFTERLOG_SECRET_KEY to the same value on "
                "every machine first. What the file `secret` in a data folder holds will do. Nothing was changed."
            )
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
