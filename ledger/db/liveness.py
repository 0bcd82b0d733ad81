"""The ledger's own signs of life. They tell a dead agent from an agent that could not reach a dead ledger."""

import logging
import time
from typing import NoReturn

from django.db import DatabaseError, InterfaceError, connection

from ledger.models import Pulse

logger = logging.getLogger(__name__)

GAP = 10.0  # The sweep runs every second. Ten missed in a row are an outage, and not a busy machine.
WEB_SECONDS = 2.0
SWEEP, WEB = 1, 2  # The rows: the ledger is up only while both beat.


def beat(now: float, part: int = SWEEP) -> None:
    if not Pulse.objects.filter(pk=part, seen_at__gte=now - GAP).update(seen_at=now):
        _restart(now, part)


def beat_for_web() -> NoReturn:
    """A thread of each web process. Its start counts as a gap: agents may have missed the process before it."""
    sign = _restart
    while True:
        try:
            sign(time.time(), WEB)
            sign = beat
        except (DatabaseError, InterfaceError) as error:
            logger.debug("The web server's pulse was not stored: %s", error)
            connection.close()
        time.sleep(WEB_SECONDS)


def up_since(now: float) -> float:
    signs = Pulse.objects.values_list("seen_at", "up_since")
    return max((since if seen >= now - GAP else now for seen, since in signs), default=0.0)


def web_is_down(now: float) -> bool:
    return Pulse.objects.filter(pk=WEB, seen_at__lt=now - GAP).exists()


def seen_at(part: int = SWEEP) -> float | None:
    return Pulse.objects.filter(pk=part).values_list("seen_at", flat=True).first()


def _restart(now: float, part: int) -> None:
    Pulse.objects.update_or_create(pk=part, defaults={"seen_at": now, "up_since": now})
