"""Projects, their members and keys, and the links that sign people in. Keys and links are stored only as hashes."""

import hashlib
import os
import pwd
import secrets
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import DEFAULT_DB_ALIAS, IntegrityError, transaction
from django.db.models import DateTimeField, Q, QuerySet
from django.utils import timezone

from ledger.append import configure
from ledger.core.values import line
from ledger.core.words import LEDGER
from ledger.models.projects import Identity, Invitation, Key, Member, Project, Role, SignInLink
from ledger.sql import first_query, quoted


def shell_actor() -> str:
    """A shell proves no Afterlog user, so this is the system's account. No user's name can hold a colon."""
    try:
        account = pwd.getpwuid(os.getuid()).pw_name  # Not $USER, which is whatever the caller sets.
    except KeyError:  # Containers often run under a number that has no name.
        account = str(os.getuid())
    sudoer = os.environ.get("SUDO_USER")
    return line(f"shell:{sudoer} as {account}" if sudoer and sudoer != account else f"shell:{account}")


COMMAND_LINE = shell_actor()
KEY_MARK = "al_"
# Enough of a key to tell it from the others, and leaving 200 random bits unshown.
PREFIX_LENGTH = 12
# Long enough to come back to a terminal after lunch; a link found in an old log is dead.
LINK_LIFETIME = timedelta(hours=12)

_NAME_RULE = "A user's name is 1 to 150 letters, digits or any of @ . + - _"
_RANK = {Role.VIEWER: 1, Role.OPERATOR: 2, Role.ADMIN: 3}
# `key create` hands projects to the users named after roles, and the ledger signs its own events.
_RESERVED = {*Role.values, LEDGER}
# Every request asks this, and the ORM would take a quarter of a step's time to do so. Dates load on demand.
_KEY_COLUMNS, _PROJECT_COLUMNS = (
    [field.attname for field in model._meta.concrete_fields if not isinstance(field, DateTimeField)]
    for model in (Key, Project)
)
_LIVE_KEY = f"""
    SELECT {quoted(_KEY_COLUMNS, "k.")}, {quoted(_PROJECT_COLUMNS, "p.")}, u.username FROM ledger_key k
    JOIN ledger_project p ON p.id = k.project_id LEFT JOIN auth_user u ON u.id = k.user_id
    WHERE k.digest = %s AND k.revoked_at IS NULL AND (k.user_id IS NULL OR u.is_active)
"""


class BadConfiguration(ValueError):
    """A change that cannot be made. The message is for the person who asked."""


@transaction.atomic
def ensure_project(name: str, actor: str) -> Project:
    return _project(name, actor)[0]


@transaction.atomic
def create_project(name: str, founder: User) -> Project:
    project, created = _project(name, founder.username)
    if not created:
        raise BadConfiguration(f"The name {name} is taken. Choose another.")
    add_member(project, founder, Role.ADMIN, founder.username)
    return project


def project_named(name: str) -> Project:
    if project := name.isprintable() and Project.objects.filter(slug=name).first():
        return project
    known = ", ".join(Project.objects.order_by("slug").values_list("slug", flat=True)[:20])
    raise BadConfiguration(f"There is no project {name!r}. " + (f"There are: {known}." if known else "There are none."))


def _project(name: str, actor: str) -> tuple[Project, bool]:
    _check(Project, "slug", name, "A project's name is 1 to 50 letters, digits, hyphens or underscores")
    project, created = Project.objects.get_or_create(slug=name)
    if created:
        configure(project, actor, "project_created")
    return project, created


@transaction.atomic
def set_rules(project: Project, actor: str, **rules: float | bool | None) -> None:
    """Sets any of the project's rules, by their fields' names, and records those that changed."""
    stored = Project.objects.select_for_update(no_key=True).get(pk=project.pk)
    if changed := {name: value for name, value in rules.items() if getattr(stored, name) != value}:
        Project.objects.filter(pk=project.pk).update(**changed)
        configure(project, actor, "rules_set", **changed)
    project.refresh_from_db()


def ensure_user(name: str) -> User:
    _check(User, "username", name, _NAME_RULE)
    return User.objects.get_or_create(username=name, defaults={"password": make_password(None)})[0]


def create_user(user: User) -> None:
    """Saves a user whose name a person chose. Decisions are signed with it, so it must not pass for another's."""
    name = user.username
    if not name.isascii():
        raise BadConfiguration("Keep the name to ASCII letters, digits and any of @ . + - _")
    _check(User, "username", name, _NAME_RULE)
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


def _check(model: type[Project | User], field: str, name: str, rule: str) -> None:
    try:
        model._meta.get_field(field).clean(name, None)  # type: ignore[union-attr]
    except ValidationError as error:
        raise BadConfiguration(f"{rule}, which {name!r} is not.") from error


@transaction.atomic
def add_member(project: Project, user: User, role: str, actor: str) -> Member:
    """Give the user at least this role in the project. A higher role is kept."""
    check_role(role)
    members = Member.objects.select_for_update()
    member, created = members.get_or_create(project=project, user=user, defaults={"role": role})
    if created or _RANK[Role(role)] > _RANK[Role(member.role)]:
        member.role = role
        member.save(update_fields=["role"])
        configure(project, actor, "member_set", user=user.username, role=str(role))
    return member


@transaction.atomic
def change_role(project: Project, name: str, role: str, actor: str) -> None:
    """The member's keys that outrank the new role fall to it."""
    check_role(role)
    member = _releasable(project, name, actor, stays_admin=role == Role.ADMIN)
    if member.role != role:
        member.role = role
        member.save(update_fields=["role"])
        keys = _keys_of(member).filter(role__in=[one for one, rank in _RANK.items() if rank > _RANK[Role(role)]])
        lowered = list(keys.values_list("prefix", flat=True))
        keys.update(role=role)
        configure(project, actor, "member_set", user=name, role=str(role), keys_lowered=lowered)


@transaction.atomic
def remove_member(project: Project, name: str, actor: str) -> None:
    """The member's keys end with the membership. The account stays: it may belong to other projects."""
    member = _releasable(project, name, actor, stays_admin=False)
    revoked = list(_keys_of(member).values_list("prefix", flat=True))
    _keys_of(member).update(revoked_at=timezone.now())
    member.delete()
    configure(project, actor, "member_removed", user=name, keys_revoked=revoked)


def check_role(role: str) -> None:
    if role not in _RANK:
        raise BadConfiguration(f"A person is a viewer, an operator or an admin, and cannot be {role!r}.")


def lock_members(project: Project) -> list[Member]:
    """All at once, so that two admins who remove each other take turns, and the second finds the other gone."""
    members = Member.objects.filter(project=project).select_related("user").order_by("pk")
    return list(members.select_for_update(of=["self"]))


def lock_admin(admin: Member) -> None:
    """A key or an invitation made while its maker is being removed must not outlive the removal."""
    if not any(one == admin and one.role == Role.ADMIN for one in lock_members(admin.project)):
        raise BadConfiguration("You are no longer an admin of this project.")


def _releasable(project: Project, name: str, actor: str, *, stays_admin: bool) -> Member:
    members = lock_members(project)
    member = next((one for one in members if one.user.username == name), None)
    if member is None:
        raise BadConfiguration(f"{name} is not a member of {project.slug}.")
    if member.role == Role.ADMIN and not stays_admin:
        if not any(one != member and one.role == Role.ADMIN and one.user.is_active for one in members):
            raise BadConfiguration(f"{name} is the last admin. Make someone else an admin first.")
        # A link that they kept would let them back in.
        sent = Invitation.objects.filter(project=project, invited_by=member.user)
        numbers = list(sent.select_for_update().order_by("pk").values_list("pk", flat=True))
        sent.delete()
        for number in numbers:
            configure(project, actor, "invitation_withdrawn", invitation=number)
    return member


def _keys_of(member: Member) -> QuerySet[Key]:
    return Key.objects.filter(project=member.project_id, user=member.user_id, revoked_at=None)


@transaction.atomic
def create_own_key(admin: Member, role: str, label: str) -> str:
    """A key that decides is the admin's own. One in another's name would let them be their own second person."""
    lock_admin(admin)
    return create_key(admin.project, role, admin.user.username, None if role == Role.AGENT else admin.user, label)


@transaction.atomic
def create_key(project: Project, role: str, actor: str, user: User | None = None, label: str = "") -> str:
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
    Key.objects.create(project=project, user=user, role=role, label=label, prefix=prefix, digest=digest(token))
    configure(project, actor, "key_created", key=prefix, role=str(role), user=user.username if user else None)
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
    *values, name = rows[0]
    key = Key.from_db(DEFAULT_DB_ALIAS, _KEY_COLUMNS, values[: len(_KEY_COLUMNS)])
    key.project = Project.from_db(DEFAULT_DB_ALIAS, _PROJECT_COLUMNS, values[len(_KEY_COLUMNS) :])
    key.user = User.from_db(DEFAULT_DB_ALIAS, ["id", "username"], [key.user_id, name]) if key.user_id else None
    return key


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
