"""Puts a person's name on an incident, so that the others know and the reminders stop."""

import time

from django.db import transaction

from ledger.accounts.members import lock_members
from ledger.append import configure
from ledger.core.errors import Forbidden, Missing, Refused
from ledger.models import Ownership, Project, Role
from ledger.reads import incidents
from ledger.reads.incidents import Incident


@transaction.atomic
def take(project: Project, actor: str, agent: str, cause: str, replaces: str = "") -> Incident:
    """`replaces` names the owner to take over from, so that of two who reach for it at once the second is told."""
    # The lock makes takers take turns, with each other and with the member's removal.
    member = next((one for one in lock_members(project) if one.user.username == actor), None)
    if member is None or member.role == Role.VIEWER:
        raise Forbidden("forbidden", "Only an operator or an admin of the project can be on an incident.")
    incident = _open(project, agent, cause)
    owner = incidents.owner(incident)
    if owner and owner.name == actor:
        return incident
    if owner and owner.name != replaces:
        raise Refused("owned", f"{owner.name} is on it already.")
    names, now = {"agent": incident.agent, "cause": cause}, time.time()
    # A new row, which a sweep that is ending the old one cannot take for it.
    project.ownerships.filter(**names).delete()
    project.ownerships.create(**names, member=member, taken_at=now, seen_at=max(now, incident.last_at))
    configure(project, actor, "incident_taken", **names, replaces=owner.name if owner else None)
    return incident


@transaction.atomic
def give_up(project: Project, actor: str, agent: str, cause: str) -> Incident:
    lock_members(project)
    incident = _open(project, agent, cause)
    if owner := incidents.owner(incident):
        if owner.name != actor:
            raise Refused("owned", f"{owner.name} is on it, and only they can give it up.")
        owner.delete()
        configure(project, actor, "incident_given_up", agent=incident.agent, cause=cause)
    return incident


def sweep() -> None:
    """Notes which incidents still last, so that an owner stays while runs come and go."""
    now = time.time()
    if Ownership.objects.exists():
        lasting = incidents.ownerships().values("pk")
        Ownership.objects.exclude(pk__in=lasting).delete()
        Ownership.objects.filter(pk__in=lasting, seen_at__lt=now).update(seen_at=now)


def _open(project: Project, agent: str, cause: str) -> Incident:
    if cause in incidents.CAUSES and (incident := incidents.whole(project, agent, cause)):
        return incident
    raise Missing("not_found", "That incident is over: no run of that agent needs a person for that cause.")
