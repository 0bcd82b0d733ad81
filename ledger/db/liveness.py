"""The ledger's own signs of life. They tell a dead agent from an agent that could not reach a dead ledger."""

import logging
import time
from collections.abc import Callable
from typing import NoReturn

from django.db import DatabaseError, InterfaceError, connection, transaction
from django.db.models import F

from ledger.models import Pulse

logger = logging.getLogger(__name__)

GAP = 10.0  # The sweep runs every second. Ten missed in a row are an outage, and not a busy machine.
WEB_SECONDS = 0.5
STALL = 1.0  # The web servers' pulse has missed a beat, so agents could not have been heard either.
SWEEP, WEB = 1, 2  # The rows: the ledger is up only while both beat.


def beat(now: float, part: int = SWEEP) -> None:
    if not Pulse.objects.filter(pk=part, seen_at__gte=now - GAP).update(seen_at=now):
        _restart(now, part)


def beat_for_web(wait_as_a_request: Callable[[], None]) -> NoReturn:
    """A thread of each web process. It waits for what an agent's write waits for."""
    last = None
    while True:
        try:
            wait_as_a_request()
            last = web_beat(last)
        except (DatabaseError, InterfaceError) as error:
            logger.debug("The web server's pulse was not stored: %s", error)
            connection.close()
        time.sleep(WEB_SECONDS)


def web_beat(last: float | None) -> float:
    """Returns its time, which is the next one's `last`."""
    with transaction.atomic():
        seen = Pulse.objects.select_for_update().filter(pk=WEB).values_list("seen_at", flat=True).first()
        now = time.time()  # Once the lock is held.
        # No process was heard, by this one's clock either: another machine's may be behind.
        if seen is not None and (silence := now - max(seen, last or seen)) > STALL:
            stalls = Pulse.objects.filter(pk__gt=WEB)
            stalls.filter(up_since__lte=F("seen_at") + silence).delete()  # It excuses whatever they did.
            number = max(stalls.values_list("pk", flat=True), default=WEB) + 1
            Pulse.objects.create(pk=number, seen_at=now - silence, up_since=now)
        # A process's start counts as a gap: agents may have missed the process before it.
        (_restart if last is None else beat)(now, WEB)
    return now


def stalled_until(now: float, longer_than: float, began_before: float) -> float:
    """When the latest such stall ended: `now` if it lasts, and 0 if there was none."""
    signs = Pulse.objects.filter(pk__gte=WEB, seen_at__lt=began_before).values_list("pk", "seen_at", "up_since")
    silences = [(seen, now if part == WEB else since) for part, seen, since in signs]
    # One that lies ahead was dated by a clock that has since been set back.
    return max((end for start, end in silences if start + max(longer_than, STALL) < end < now + GAP), default=0.0)


def up_since(now: float) -> float:
    signs = Pulse.objects.filter(pk__lte=WEB).values_list("seen_at", "up_since")
    return max((since if seen >= now - GAP else now for seen, since in signs), default=0.0)


def web_is_down(now: float) -> bool:
    return Pulse.objects.filter(pk=WEB, seen_at__lt=now - GAP).exists()


def seen_at(part: int = SWEEP) -> float | None:
    return Pulse.objects.filter(pk=part).values_list("seen_at", flat=True).first()


def _restart(now: float, part: int) -> None:
    Pulse.objects.update_or_create(pk=part, defaults={"seen_at": now, "up_since": now})
