"""Links that let one person join a project.

An invitation names no account. Whoever holds it joins as the user they have signed in as, or as a new one, so that
an admin never gains a way into an account, which may belong to other projects too.
"""

import secrets
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from ledger.accounts import members, users
from ledger.append import configure
from ledger.core.errors import BadConfiguration
from ledger.models import Invitation, Member, Project

LIFETIME = timedelta(days=7)


@transaction.atomic
def invite(admin: Member, role: str, label: str) -> str:
    """Returns the link, which cannot be read again."""
    members.check_role(role)
    members.lock_admin(admin)
    token, now = secrets.token_urlsafe(32), timezone.now()
    made = Invitation.objects.create(
        project=admin.project,
        role=role,
        label=label,
        invited_by=admin.user,
        digest=users.digest(token),
        expires_at=now + LIFETIME,
    )
    # Not the label: it is often a mail address, and viewers read this chain, which is never erased.
    configure(admin.project, admin.user.username, "invited", invitation=made.pk, role=str(role))
    return f"{settings.AFTERLOG_URL}/join/{token}"


def waiting(project: Project) -> QuerySet[Invitation]:
    return _live().filter(project=project).order_by("pk")


def find(token: str) -> Invitation | None:
    return _live().filter(digest=users.digest(token)).first()


@transaction.atomic
def withdraw(project: Project, number: int, actor: str) -> None:
    if not Invitation.objects.filter(project=project, pk=number).delete()[0]:
        raise BadConfiguration("That invitation has been used or withdrawn already.")
    configure(project, actor, "invitation_withdrawn", invitation=number)


@transaction.atomic
def accept(invitation: Invitation, user: User) -> Member:
    members.lock_members(invitation.project)  # Before the invitation's row, as when its sender is removed.
    # Of two requests that found the invitation, only one deletes its row.
    if not _live().filter(pk=invitation.pk).delete()[0]:
        raise BadConfiguration("This invitation has just been used or withdrawn. Ask for a new one.")
    sender = invitation.invited_by.username
    configure(invitation.project, user.username, "invitation_accepted", invitation=invitation.pk, invited_by=sender)
    return members.add_member(invitation.project, user, invitation.role, sender)


@transaction.atomic
def accept_as_newcomer(invitation: Invitation, user: User, identity: tuple[str, str] | None = None) -> Member:
    """Saves the new user, who signs in with a password or else as this issuer and subject."""
    users.create_user(user)
    if identity:
        users.connect_identity(user, *identity)
    return accept(invitation, user)


def _live() -> QuerySet[Invitation]:
    return Invitation.objects.filter(expires_at__gt=timezone.now()).select_related("project", "invited_by")
