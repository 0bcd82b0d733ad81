"""The ledger's own sign of life. It tells a dead agent from an agent that could not reach a dead ledger."""

import time

from ledger.models import Pulse

GAP = 10.0  # The sweep runs every second. Ten missed in a row are an outage, and not a busy machine.


def beat(now: float) -> None:
    if not Pulse.objects.filter(pk=1, seen_at__gte=now - GAP).update(seen_at=now):
        Pulse.objects.update_or_create(pk=1, defaults={"seen_at": now, "up_since": now})


def restarted() -> None:
    """For a web server that has just started: agents may have been unable to reach the one before."""
    Pulse.objects.update(up_since=time.time())


def up_since(now: float) -> float:
    pulse = Pulse.objects.first()
    if pulse is None:
        return 0.0
    return pulse.up_since if pulse.seen_at >= now - GAP else now


def seen_at() -> float | None:
    return Pulse.objects.values_list("seen_at", flat=True).first()
