"""What led to a call: the messages that the agent has given, and the trace that it is in."""

import re
import sys
import threading
from collections.abc import Collection, Iterable, Mapping

from afterlog_client.calls.redaction import REDACTED, redact

# As the ledger cuts them, so that no message can make a request too large.
LONGEST = 10_000
CUT = "… [cut]"
MOST_SECRETS = 1_000  # Each is searched for in every message.
MOST_CHARACTERS = 10_000_000  # Of them all, as one may be a whole file.
_VALUE = r"""(["']?[ \t]*[:=][ \t]*)(?:"[^"\n]*"|'[^'\n]*'|[^\n]+)"""


def cut(message: str) -> str:
    return message if len(message) <= LONGEST else message[: LONGEST - len(CUT)] + CUT


def trace_ids() -> dict[str, str]:
    """Of the current OpenTelemetry span. That library is never imported for this."""
    current = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    span = current and current().get_span_context()
    return {"trace_id": f"{span.trace_id:032x}", "span_id": f"{span.span_id:016x}"} if span and span.is_valid else {}


class Secrets:
    """What an attempt's calls have had redacted. One message leads to many calls, and may quote a secret of any."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._values: dict[str, None] = {}  # The latest are last.
        self._characters = 0
        self._lock = threading.Lock()

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def learn(self, names: Collection[str], values: Iterable[str] = ()) -> None:
        with self._lock:
            self._names.update(names)
            for value in values:
                self._forget(value)
                while self._values and (len(self._values) >= MOST_SECRETS or self._characters > MOST_CHARACTERS):
                    self._forget(next(iter(self._values)))
                self._values[value] = None
                self._characters += len(value)

    def _forget(self, value: str) -> None:
        if value in self._values:
            del self._values[value]
            self._characters -= len(value)

    def public(self, messages: Mapping[str, str], own: Collection[str]) -> dict[str, str]:
        """`own` are the call's secrets, which may have been forgotten among too many.

        Messages are redacted before they are cut, as the head of a secret would no longer be recognised.
        """
        with self._lock:
            names, values = "|".join(map(re.escape, sorted(self._names))), [*self._values, *own]
        public = {}
        for field, message in messages.items():
            text = redact(message, frozenset(), secrets=values)
            public[field] = cut(re.sub(rf"(?i)\b({names}){_VALUE}", rf"\1\2{REDACTED}", text) if names else text)
        return public
