"""Who belongs to a project, and in which role."""

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from ledger.accounts.withdrawals import withdraw_proposals
from ledger.append import configure
from ledger.core.errors import BadConfiguration
from ledger.models.projects import Invitation, Key, Member, Project, Role

_RANK = {Role.VIEWER: 1, Role.OPERATOR: 2, Role.ADMIN: 3}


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
        if role == Role.VIEWER:
            withdraw_proposals(project, name, actor)
        configure(project, actor, "member_set", user=name, role=str(role), keys_lowered=lowered)


@transaction.atomic
def remove_member(project: Project, name: str, actor: str) -> None:
    """The member's keys end with the membership. The account stays: it may belong to other projects."""
    member = _releasable(project, name, actor, stays_admin=False)
    revoked = list(_keys_of(member).values_list("prefix", flat=True))
    _keys_of(member).update(revoked_at=timezone.now())
    member.delete()
    withdraw_proposals(project, name, actor)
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
