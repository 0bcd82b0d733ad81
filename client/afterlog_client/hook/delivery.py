"""Sends the hook's events to a run that an import may have reached first."""

import json
from collections.abc import Sequence

from afterlog_client.connection.transport import Json, Transport, encode
from afterlog_client.errors import Rejected
from afterlog_client.hook.names import RUN_PREFIX


class SessionTransport(Transport):
    def events(self, events: Sequence[bytes], patience: float) -> list[Json]:
        try:
            results = super().events(events, patience)
        except Rejected as error:
            if error.status != 403:
                raise
            if len(events) > 1:
                return [result for event in events for result in self.events([event], patience)]
            # A key that is bound to this machine's agent may not add to an imported run, so it gets one beside it.
            event = json.loads(events[0])
            results = super().events([encode(event | {"run": event["run"].removeprefix(RUN_PREFIX)})], patience)
        # An id is taken only if the ledger has been told of the same call or outcome, in other words.
        return [result | {"status": "duplicate"} if result.get("code") == "id_reused" else result for result in results]
