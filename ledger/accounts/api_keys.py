"""API keys. Only their hashes are stored."""

import secrets

from django.contrib.auth.models import User
from django.db import DEFAULT_DB_ALIAS, transaction
from django.db.models import DateTimeField, Q
from django.utils import timezone

from ledger.accounts.members import add_member, lock_admin
from ledger.accounts.users import digest, ensure_user
from ledger.append import configure
from ledger.core.errors import BadConfiguration
from ledger.db.guess.function import CALLER, CALLER_VERSION
from ledger.db.sql import first_query, on_postgresql, quoted
from ledger.models.projects import Key, Member, Project, Role

KEY_MARK = "al_"
# Enough of a key to tell it from the others, and leaving 200 random bits unshown.
PREFIX_LENGTH = 12
# Every request asks this, and the ORM would take a quarter of a step's time to do so. Dates load on demand.
_KEY_COLUMNS, _PROJECT_COLUMNS = (
    [field.attname for field in model._meta.concrete_fields if not isinstance(field, DateTimeField)]
    for model in (Key, Project)
)
_LIVE_KEY = f"""
    SELECT {quoted(_KEY_COLUMNS, "k.")}, {quoted(_PROJECT_COLUMNS, "p.")}, u.username,
    {CALLER_VERSION if on_postgresql() else "''"} FROM {CALLER}
    WHERE k.digest = %s AND k.revoked_at IS NULL AND (k.user_id IS NULL OR u.is_active)
"""


@transaction.atomic
def create_own_key(admin: Member, role: str, label: str, agent: str = "") -> str:
    """A key that decides is the admin's own. One in another's name would let them be their own second person."""
    lock_admin(admin)
    user = None if role == Role.AGENT else admin.user
    return create_key(admin.project, role, admin.user.username, user, label, agent or None)


@transaction.atomic
def create_key(
    project: Project, role: str, actor: str, user: User | None = None, label: str = "", agent: str | None = None
) -> str:
    """Make a key and return it; it cannot be read again. A key that can decide always belongs to a user."""
    if agent is not None and role != Role.AGENT:
        raise BadConfiguration("Only a key with the role agent can be bound to an agent.")
    if agent is not None and not (0 < len(agent) <= 200 and agent.isprintable() and agent != "*"):
        raise BadConfiguration("An agent's name is 1 to 200 printable characters, and is not *.")
    if user is None and role in {Role.OPERATOR, Role.ADMIN}:
        user = ensure_user(str(role))
    if user is not None:
        if role == Role.AGENT:
            # Events name a key's user as their actor: an agent's work would pass for a person's.
            raise BadConfiguration("An agent's key belongs to no user. Leave the user out, or choose another role.")
        add_member(project, user, role, actor)
    token = KEY_MARK + secrets.token_hex(30)
    prefix = token[:PREFIX_LENGTH]
    bound = {"agent": agent} if agent else {}
    Key.objects.create(project=project, user=user, role=role, label=label, prefix=prefix, digest=digest(token), **bound)
    configure(project, actor, "key_created", key=prefix, role=str(role), user=user.username if user else None, **bound)
    return token


@transaction.atomic
def revoke_key(key_or_prefix: str, actor: str, project: Project | None = None) -> Key:
    """End the one key that is, or begins with, this text. Revoking it again changes nothing."""
    shown = key_or_prefix[:PREFIX_LENGTH]
    if len(shown) <= len(KEY_MARK):
        raise BadConfiguration(f"Give the whole key, or its first {PREFIX_LENGTH} characters.")
    matching = Q(digest=digest(key_or_prefix)) | Q(prefix__startswith=key_or_prefix)
    if project:
        matching &= Q(project=project)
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
    rows = first_query(_LIVE_KEY, [digest(token)])
    if not rows:
        return None
    *values, name, row_versions = rows[0]
    key = Key.from_db(DEFAULT_DB_ALIAS, _KEY_COLUMNS, values[: len(_KEY_COLUMNS)])
    key.project = Project.from_db(DEFAULT_DB_ALIAS, _PROJECT_COLUMNS, values[len(_KEY_COLUMNS) :])
    key.user = User.from_db(DEFAULT_DB_ALIAS, ["id", "username"], [key.user_id, name]) if key.user_id else None
    key.row_versions = row_versions
    return key
