"""People's accounts, and the links that sign them in. Links are stored only as hashes."""

import hashlib
import os
import pwd
import secrets
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from ledger.append import configure
from ledger.core.enums import LEDGER
from ledger.core.errors import BadConfiguration
from ledger.core.json_text import line
from ledger.models.projects import Identity, Project, Role, SignInLink


def shell_actor() -> str:
    """A shell proves no Afterlog user, so this is the system's account. No user's name can hold a colon."""
    try:
        account = pwd.getpwuid(os.getuid()).pw_name  # Not $USER, which is whatever the caller sets.
    except KeyError:  # Containers often run under a number that has no name.
        account = str(os.getuid())
    sudoer = os.environ.get("SUDO_USER")
    return line(f"shell:{sudoer} as {account}" if sudoer and sudoer != account else f"shell:{account}")


COMMAND_LINE = shell_actor()
# Long enough to come back to a terminal after lunch; a link found in an old log is dead.
LINK_LIFETIME = timedelta(hours=12)
_NAME_RULE = "A user's name is 1 to 150 letters, digits or any of @ . + - _"
# `key create` hands projects to the users named after roles, and the ledger signs its own events.
_RESERVED = {*Role.values, LEDGER}


def ensure_user(name: str) -> User:
    check_name(User, "username", name, _NAME_RULE)
    return User.objects.get_or_create(username=name, defaults={"password": make_password(None)})[0]


def create_user(user: User) -> None:
    """Saves a user whose name a person chose. Decisions are signed with it, so it must not pass for another's."""
    name = user.username
    if not name.isascii():
        raise BadConfiguration("Keep the name to ASCII letters, digits and any of @ . + - _")
    check_name(User, "username", name, _NAME_RULE)
    taken = BadConfiguration(f"The name {name} is taken. If it is yours, sign in first; otherwise choose another.")
    if name.lower() in _RESERVED or User.objects.filter(username__iexact=name).exists():
        raise taken
    try:
        with transaction.atomic():
            user.save()
    except IntegrityError as error:
        raise taken from error


@transaction.atomic
def set_password(user: User, password: str, actor: str, *, by_mail: bool = False) -> None:
    """With `by_mail`, all that is known of whoever did it is that they could read the user's mail."""
    user.set_password(password)
    user.save(update_fields=["password"])
    SignInLink.objects.filter(user=user).delete()  # Whoever held one could set another password.
    _record_everywhere(user, actor, "password_set", by_mail=by_mail)


@transaction.atomic
def set_email(user: User, email: str) -> None:
    if email != user.email:
        user.email = email
        user.save(update_fields=["email"])
        _record_everywhere(user, user.username, "email_set", removed=not email)


@transaction.atomic
def connect_identity(user: User, issuer: str, subject: str) -> None:
    identity, created = Identity.objects.get_or_create(issuer=issuer, subject=subject, defaults={"user": user})
    if identity.user_id != user.pk:
        raise BadConfiguration("That identity signs in to another account already.")
    if created:
        _record_everywhere(user, user.username, "identity_connected")


def _record_everywhere(user: User, actor: str, change: str, **details: bool) -> None:
    """A new way into an account is one into each of its projects. They are locked in one order, against deadlock."""
    for project in Project.objects.filter(members__user=user).order_by("pk"):
        configure(project, actor, change, user=user.username, **details)


def check_name(model: type[Project | User], field: str, name: str, rule: str) -> None:
    try:
        model._meta.get_field(field).clean(name, None)  # type: ignore[union-attr]
    except ValidationError as error:
        raise BadConfiguration(f"{rule}, which {name!r} is not.") from error


@transaction.atomic
def create_link(user: User, actor: str = COMMAND_LINE) -> str:
    """An address that signs the user in, once."""
    token = secrets.token_urlsafe(32)
    now = timezone.now()
    SignInLink.objects.filter(expires_at__lte=now).delete()
    SignInLink.objects.create(user=user, digest=digest(token), expires_at=now + LINK_LIFETIME)
    _record_everywhere(user, actor, "link_created")
    return f"{settings.AFTERLOG_URL}/link/{token}"


def redeem_link(token: str) -> User | None:
    link = _live_links(token).select_related("user").first()
    # Of two requests that found the link, only one deletes its row.
    return link.user if link and link.delete()[0] else None


def _live_links(token: str) -> QuerySet[SignInLink]:
    return SignInLink.objects.filter(digest=digest(token), expires_at__gt=timezone.now(), user__is_active=True)


def digest(token: str) -> str:
    # Tokens are random and long, so a slow password hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
