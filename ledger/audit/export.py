"""A project's record, or one run's, as JSON Lines that can be verified without Afterlog."""

import logging
import time
from collections.abc import Iterator

from ledger.append import configure
from ledger.audit import keyring, reading, seals
from ledger.audit.proof import exports
from ledger.core.errors import Missing
from ledger.core.json_text import dumps, line
from ledger.core.seals import Damaged, Signed
from ledger.db import sql
from ledger.models import Project, Run, Seal

logger = logging.getLogger(__name__)


def export(project: Project, actor: str, run: str | None = None, *, is_recorded: bool = False) -> Iterator[str]:
    """Records the export and seals the project at once. The lines are read as they are asked for."""
    only = None
    if run is not None and run.isprintable():
        with sql.leniently():
            only = Run.objects.filter(project=project, name=run).first()
    if run is not None and not only:
        raise Missing("not_found", f"Project {project.slug} has no run {line(run)}.")
    if not is_recorded:
        configure(project, actor, "exported", **({"run": only.name} if only else {}))
    try:
        seals.seal(project)
    except keyring.CannotSeal as error:  # The record is needed most when something is wrong with it.
        logger.warning("The export's newest events are in no seal. %s", error)
    if only:
        events = reading.events(project.pk, only.pk)
        return exports.lines(project.slug, only.name, time.time(), _listing(only), [(only.name, events)])
    every_seal = (seal.signed for seal in reading.seals(Seal.objects.filter(project=project)))
    runs = ((name, reading.events(project.pk, run_id)) for run_id, name, _, _ in reading.runs(project.pk))
    return exports.lines(project.slug, None, time.time(), every_seal, runs)


def _listing(run: Run) -> Iterator[Signed]:
    """The seals that list the run, up to the first that has its head. The others would only show other runs' ids."""
    # The search only spares opening the seals that cannot list it.
    for seal in reading.seals(Seal.objects.filter(project=run.project_id, text__contains=dumps(run.name))):
        try:
            listed = [head.seq for head in seal.signed.open().heads if head.run == run.name]
        except Damaged:
            listed = [0]  # It goes along, for verification to name.
        if listed:
            yield seal.signed
        if run.seq in listed:
            return
