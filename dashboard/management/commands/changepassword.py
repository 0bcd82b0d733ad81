"""In place of Django's command, which would let a shell take over an account and leave no record."""

from getpass import getpass
from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import BaseCommand, CommandError, CommandParser

from dashboard.views.account.passwords import NewPassword
from ledger.accounts import users


class Command(BaseCommand):
    help = "Set a user's password, and record that in each of their projects."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username")

    def handle(self, *args: Any, **options: Any) -> str:
        name = options["username"]
        user = User.objects.filter(username=name).first() if name.isprintable() else None
        if user is None:
            raise CommandError(f"There is no user {name!r}.")
        form = NewPassword(user, {"new_password1": getpass(), "new_password2": getpass("Password again: ")})
        if not form.is_valid():
            raise CommandError(" ".join(str(message) for messages in form.errors.values() for message in messages))
        users.set_password(user, form.cleaned_data["new_password1"], users.COMMAND_LINE)
        return f"The password of {name} was saved."
