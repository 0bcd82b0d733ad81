"""The undos that an admin has named for tools whose steps declare none, as logged and traced steps never do."""

from django.db import transaction

from ledger.append import configure
from ledger.core.errors import BadConfiguration
from ledger.core.protocol.events import read_id
from ledger.core.rules.recovery.planner import Defaults
from ledger.models import DefaultUndo, HttpRequest, Project


def of(project: Project) -> Defaults:
    """A tool's request comes before another tool that is named as its undo."""
    requests = HttpRequest.objects.filter(project=project, kind="undo", current=True)
    return {**tools(project), **{row.subject: row.definition for row in requests}}


def tools(project: Project) -> dict[str, str]:
    return dict(DefaultUndo.objects.filter(project=project).order_by("tool").values_list("tool", "undo"))


@transaction.atomic
def name(project: Project, tool: str, undo: str, actor: str) -> None:
    try:
        read_id(tool), read_id(undo)
    except ValueError:
        raise BadConfiguration("A tool's name is 1 to 200 printable characters.") from None
    if tool == undo:
        raise BadConfiguration(f"Calling {tool} again with the same arguments would repeat it. Name another tool.")
    DefaultUndo.objects.update_or_create(project=project, tool=tool, defaults={"undo": undo})
    configure(project, actor, "default_undo_named", tool=tool, undo=undo)


@transaction.atomic
def remove(project: Project, tool: str, actor: str) -> None:
    """Undos that are approved already go ahead."""
    if not DefaultUndo.objects.filter(project=project, tool=tool).delete()[0]:
        raise BadConfiguration(f"There is no default undo for {tool}.")
    configure(project, actor, "default_undo_removed", tool=tool)
