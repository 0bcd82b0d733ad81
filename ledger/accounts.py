"""Projects, their members and keys, and the links that sign people in. Keys and links are stored only as hashes."""

import hashlib
import secrets
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from ledger.append import configure
from ledger.models.projects import Key, Member, Project, Role, SignInLink

# The actor of changes made at a shell. No user's name can hold a colon.
COMMAND_LINE = "system:command-line"
KEY_MARK = "al_"
# Enough of a key to tell it from the others, and leaving 200 random bits unshown.
PREFIX_LENGTH = 12
# Long enough to come back to a terminal after lunch; a link found in an old log is dead.
LINK_LIFETIME = timedelta(hours=12)

_RANK = {Role.VIEWER: 1, Role.OPERATOR: 2, Role.ADMIN: 3}


class BadConfiguration(ValueError):
    """A change that cannot be made. The message is for the person who asked."""


@transaction.atomic
def ensure_project(name: str, actor: str) -> Project:
    _check(Project, "slug", name, "A project's name is 1 to 50 letters, digits, hyphens or underscores")
    project, created = Project.objects.get_or_create(slug=name)
    if created:
        configure(project, actor, "project_created")
    return project


def ensure_user(name: str) -> User:
    _check(User, "username", name, "A user's name is 1 to 150 letters, digits or any of @ . + - _")
    return User.objects.get_or_create(username=name, defaults={"password": make_password(None)})[0]


def _check(model: type[Project | User], field: str, name: str, rule: str) -> None:
    try:
        model._meta.get_field(field).clean(name, None)  # type: ignore[union-attr]
    except ValidationError as error:
        raise BadConfiguration(f"{rule}, which {name!r} is not.") from error


@transaction.atomic
def add_member(project: Project, user: User, role: str, actor: str) -> Member:
    """Give the user at least this role in the project. A higher role is kept."""
    if role not in _RANK:
        raise BadConfiguration(f"A person is a viewer, an operator or an admin, and cannot be {role!r}.")
    members = Member.objects.select_for_update()
    member, created = members.get_or_create(project=project, user=user, defaults={"role": role})
    if created or _RANK[Role(role)] > _RANK[Role(member.role)]:
        member.role = role
        member.save(update_fields=["role"])
        configure(project, actor, "member_set", user=user.username, role=str(role))
    return member


@transaction.atomic
def create_key(project: Project, role: str, actor: str, user: User | None = None) -> str:
    """Make a key and return it; it cannot be read again. A key that can decide always belongs to a user."""
    if user is None and role in {Role.OPERATOR, Role.ADMIN}:
        user = ensure_user(str(role))
    if user is not None:
        if role == Role.AGENT:
            # Events name a key's user as their actor: an agent's work would pass for a person's.
            raise BadConfiguration("An agent's key belongs to no user. Leave the user out, or choose another role.")
        add_member(project, user, role, actor)
    token = KEY_MARK + secrets.token_hex(30)
    prefix = token[:PREFIX_LENGTH]
    Key.objects.create(project=project, user=user, role=role, prefix=prefix, digest=_digest(token))
    configure(project, actor, "key_created", key=prefix, role=str(role), user=user.username if user else None)
    return token


@transaction.atomic
def revoke_key(key_or_prefix: str, actor: str) -> Key:
    """End the one key that is, or begins with, this text. Revoking it again changes nothing."""
    shown = key_or_prefix[:PREFIX_LENGTH]
    if len(shown) <= len(KEY_MARK):
        raise BadConfiguration(f"Give the whole key, or its first {PREFIX_LENGTH} characters.")
    matching = Q(digest=_digest(key_or_prefix)) | Q(prefix__startswith=key_or_prefix)
    keys = list(Key.objects.select_for_update().filter(matching)[:2]) if key_or_prefix.isascii() else []
    if not keys:
        raise BadConfiguration(
            f"No key matches {shown!r}. Give the whole key, or its first {PREFIX_LENGTH} characters."
        )
    if len(keys) > 1:
        raise BadConfiguration(f"Several keys begin with {shown!r}. Give more of it.")
    [key] = keys
    if key.revoked_at is None:
        key.revoked_at = timezone.now()
        key.save(update_fields=["revoked_at"])
        configure(key.project, actor, "key_revoked", key=key.prefix)
    return key


def authenticate(token: str) -> Key | None:
    """The live key with this text, with its project and user, in one query."""
    try:
        key = Key.objects.select_related("project", "user").get(digest=_digest(token))
    except Key.DoesNotExist:
        return None
    return key if key.revoked_at is None and (key.user is None or key.user.is_active) else None


def create_link(user: User) -> str:
    """An address that signs the user in, once."""
    token = secrets.token_urlsafe(32)
    now = timezone.now()
    SignInLink.objects.filter(expires_at__lte=now).delete()
    SignInLink.objects.create(user=user, digest=_digest(token), expires_at=now + LINK_LIFETIME)
    return f"{settings.AFTERLOG_URL}/link/{token}"


def link_is_live(token: str) -> bool:
    """Whether the link would work, without spending it."""
    return _live_links(token).exists()


def redeem_link(token: str) -> User | None:
    link = _live_links(token).select_related("user").first()
    # Of two requests that found the link, only one deletes its row.
    return link.user if link and link.delete()[0] else None


def _live_links(token: str) -> QuerySet[SignInLink]:
    return SignInLink.objects.filter(digest=_digest(token), expires_at__gt=timezone.now(), user__is_active=True)


def _digest(token: str) -> str:
    # Tokens are random and long, so a slow password hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
