"""Sets and removes gates, and makes and lifts stops. Each change is in the project's chain."""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import pydantic
from django.db import transaction

from ledger.append import configure
from ledger.core.errors import Forbidden, Invalid, Missing
from ledger.core.gates import definitions
from ledger.core.json_text import dumps, line
from ledger.core.protocol.validation import explain
from ledger.core.rules.recovery.decisions import check_reason
from ledger.db import controls
from ledger.models import Gate, Project, Stop

Shape = TypeVar("Shape", bound=definitions.Reach)

MOST = 200  # Gates in a project, and stops. Each that fits a call's agent and tool is tried on it.


def checked(shape: type[Shape], fields: object, where: str = "") -> Shape:
    try:
        return shape.model_validate(fields)
    except pydantic.ValidationError as error:
        raise Invalid("invalid_request", where + explain(error)) from None


def set_gate(project: Project, actor: str, gate: definitions.Gate) -> Gate:
    with _changing(project):
        _set(project, actor, gate)
    return project.gates.get(name=gate.name)


def remove_gate(project: Project, actor: str, name: str, reason: str) -> Gate:
    check_reason(reason)
    with _changing(project):
        if (row := project.gates.filter(name=line(name)).first()) is None:
            raise Missing("not_found", f"The project has no gate {line(name)}.")
        _remove(project, actor, name, reason)
    return row


def replace_gates(
    project: Project, actor: str, gates: Sequence[definitions.Gate], reason: str, *, dry_run: bool = False
) -> list[tuple[str, str]]:
    """Makes these the project's only gates, all at once. Gives what it did to each that differed, and its name."""
    check_reason(reason)
    with _changing(project):
        before = {row.name: row.definition for row in project.gates.order_by("name")}
        gone = [name for name in before if all(gate.name != name for gate in gates)]
        new = [gate for gate in gates if gate != before.get(gate.name)]
        for name in () if dry_run else gone:
            _remove(project, actor, name, reason)
        for gate in () if dry_run else new:
            _set(project, actor, gate, applied=reason)
    done = [("changed" if gate.name in before else "added", gate.name) for gate in new]
    return done + [("removed", name) for name in gone]


def stop(project: Project, actor: str, reach: definitions.Reach, *, for_admin: bool = False) -> Stop:
    """Asking again for a stop that is in force gives that one, so that lifting it once is enough."""
    with _changing(project):
        in_force = list(project.stops.filter(for_admin=for_admin))
        for row in in_force:
            if (row.reach.agent, row.reach.tool) == (reach.agent, reach.tool):
                return row
        if len(in_force) >= MOST:
            raise Invalid("too_large", f"A project may have {MOST} stops. Lift some, and use a wider pattern.")
        terms, name = reach.model_dump(), f"stop_{secrets.token_hex(8)}"
        configure(project, actor, "stop_made", stop=name, **terms)
        return project.stops.create(
            id=name, terms=dumps(terms), actor=actor, for_admin=for_admin, created_at=time.time()
        )


def lift(project: Project, actor: str, name: str, reason: str = "", *, is_admin: bool = False) -> Stop:
    if reason:
        check_reason(reason)
    with _changing(project):
        if (row := project.stops.filter(id=line(name)).first()) is None:
            raise Missing("not_found", f"No stop {line(name)} is in force. Someone may have lifted it already.")
        if row.for_admin and not is_admin:
            raise Forbidden("forbidden", "A restore placed this stop, so only an admin can lift it.")
        project.stops.filter(id=row.id).delete()
        configure(project, actor, "stop_lifted", stop=row.id, **row.reach.model_dump() | {"reason": reason})
    return row


@contextmanager
def _changing(project: Project) -> Iterator[None]:
    with transaction.atomic():
        Project.objects.select_for_update(no_key=True).get(pk=project.pk)
        yield
        controls.announce(project)


def _set(project: Project, actor: str, gate: definitions.Gate, **more: str) -> None:
    others = project.gates.exclude(name=gate.name)
    if others.count() >= MOST:
        raise Invalid("too_large", f"A project may have {MOST} gates. Remove some, or join them with patterns.")
    terms = gate.model_dump(exclude={"name"}, exclude_none=True)
    if not project.gates.filter(name=gate.name, terms=dumps(terms)).exists():
        changed = {"terms": dumps(terms), "changed_by": actor, "changed_at": time.time()}
        project.gates.update_or_create(name=gate.name, defaults=changed)
        configure(project, actor, "gate_set", gate=gate.name, **terms, **more)


def _remove(project: Project, actor: str, name: str, reason: str) -> None:
    project.gates.filter(name=name).delete()
    configure(project, actor, "gate_removed", gate=name, reason=reason)
