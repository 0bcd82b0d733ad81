"""The limit on requests per key. It is counted in each web process, so that a request costs no shared write."""

import threading


class Buckets:
    """A token bucket for each key, which holds one second's worth of requests."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._levels: dict[int, tuple[float, float]] = {}

    def take(self, key: int, rate: float, now: float) -> bool:
        with self._lock:
            tokens, then = self._levels.get(key, (rate, now))
            # Threads read the clock before they queue for the lock, so it can seem to step back.
            now = max(now, then)
            tokens = min(rate, tokens + (now - then) * rate)
            allowed = tokens >= 1
            self._levels[key] = (tokens - allowed, now)
            return allowed
