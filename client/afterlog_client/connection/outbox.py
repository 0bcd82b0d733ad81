"""Sends events, each behind the receipts of its run that the ledger may not have yet."""

import json
import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence

from afterlog_client import forks
from afterlog_client.connection.sockets import MEANWHILE
from afterlog_client.connection.spool import Receipt, Spool
from afterlog_client.connection.transport import Json, Transport, encode
from afterlog_client.errors import AfterlogError, Rejected

logger = logging.getLogger("afterlog_client")

# How long a receipt waits for a request to travel with, before it goes alone.
LINGER = 0.05
RETRY_SECONDS = 1.0
# Far below the server's limits, so that only a receipt that travels alone can be too large.
BATCH_EVENTS = 200
BATCH_BYTES = 256 * 1024


def new_id() -> str:
    return os.urandom(11).hex()  # A longer one would take a sixth more room in PostgreSQL's index.


def new_event(kind: str, run: str, fields: Json) -> Json:
    given = {name: value for name, value in fields.items() if value is not None}
    return {"type": kind, "run": run, "id": new_id(), "at": time.time(), **given}


class Outbox:
    def __init__(self, transport: Transport, spool: Spool) -> None:
        self.transport = transport
        self.spool = spool
        self._lock = threading.Lock()
        self._waiting: dict[str, Receipt] = {}
        self._due: dict[str, float] = {}
        self._sender: threading.Thread | None = None
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock, self._sender = threading.Lock(), None

    def add_receipt(self, run: str, fields: Json) -> None:
        """Put a receipt on disk, and see that it is delivered soon.

        It carries no `attempt`: any process may deliver it, and must not revive a dead run.
        """
        event = new_event("receipt", run, fields)
        self._queue(self.spool.put(run, event["id"], encode(event)))

    def send(self, event: Json, patience: float) -> Json:
        """The ledger's answer to `event`."""
        # Receipts already on their way in another request go again: the ledger drops the
        # second copy, whereas an event that overtook them would find their steps running.
        riders = self._receipts(event["run"])
        if len(riders) > BATCH_EVENTS or sum(len(r.body) for r in riders) > BATCH_BYTES:
            self.flush(patience, event["run"])
            riders = []
        with self._lock:
            for receipt in riders:
                if receipt.name in self._due:
                    self._due[receipt.name] = time.monotonic() + RETRY_SECONDS
        bodies = [receipt.body for receipt in riders]
        *results, answer = self.transport.events([*bodies, encode(event)], patience)
        self._settle(riders, results, patience)
        if answer["status"] == "rejected":
            raise Rejected(answer.get("code", "rejected"), answer.get("detail", ""))
        for warning in answer.get("warnings") or ():
            logger.warning("Run %s: %s", event["run"], warning)
        return answer

    def flush(self, patience: float, run: str | None = None) -> None:
        for batch in _batches(self._receipts(run)):
            self._deliver(batch, patience)

    def recover(self, patience: float) -> None:
        """Deliver what other processes left on this disk, with this key or any other of its project and agent."""
        if not self.spool.project:
            caller = self.transport.get("/whoami", patience)
            # A bound key would be refused another agent's receipts.
            self.spool.claim_for(caller["project_id"] + caller.get("agent", "").encode().hex())
        self.spool.take_over()
        with self._lock:
            known = set(self._waiting)
        for batch in _batches(list(self.spool.left_behind(known))):
            self._deliver(batch, patience)

    def _receipts(self, run: str | None) -> list[Receipt]:
        with self._lock:
            return [r for r in self._waiting.values() if run is None or r.run == run]

    def _queue(self, receipt: Receipt) -> None:
        with self._lock:
            self._waiting[receipt.name] = receipt
            self._due[receipt.name] = time.monotonic() + LINGER
            if self._sender is None:
                self._sender = threading.Thread(target=self._deliver_stragglers, name="afterlog-receipts", daemon=True)
                self._sender.start()

    def _deliver_stragglers(self) -> None:
        while True:
            time.sleep(LINGER / 2)
            with self._lock:
                if not self._waiting:
                    self.spool.tidy()
                    self._sender = None
                    return
                now = time.monotonic()
                late = [self._waiting[name] for name, due in self._due.items() if due <= now]
            try:
                for batch in _batches(late):
                    self._deliver(batch, patience=0)
            except AfterlogError as error:
                logger.info("%d receipts stay in the spool for now: %s", len(late), error)
                time.sleep(RETRY_SECONDS)

    def _deliver(self, batch: Sequence[Receipt], patience: float) -> None:
        try:
            results = self.transport.events([receipt.body for receipt in batch], patience)
        except Rejected as error:
            if error.status not in (400, 413, 422):
                raise  # not the receipts' fault: a revoked key, say
            results = [{"status": "rejected", "detail": error.detail}] * len(batch)
        self._settle(batch, results, patience)

    def _settle(self, batch: Sequence[Receipt], results: Sequence[Json], patience: float) -> None:
        """A guarded call leaves their files to the next one, or else to the sender."""
        is_of_a_call = MEANWHILE.get() is not None
        for receipt, result in zip(batch, results, strict=True):
            if result["status"] == "rejected":
                self._salvage(receipt, result.get("detail", ""), patience)
            with self._lock:
                (self.spool.remove_soon if is_of_a_call and self._sender else self.spool.remove)(receipt.name)
                self._waiting.pop(receipt.name, None)
                self._due.pop(receipt.name, None)
        if not is_of_a_call:
            self.spool.tidy()

    def _salvage(self, receipt: Receipt, detail: str, patience: float) -> None:
        """That the call happened matters more than a result which the ledger cannot take."""
        event = json.loads(receipt.body)
        if event.pop("result", None) is not None:
            event["id"] += "-bare"
            self.transport.events([encode(event)], patience)
        self.spool.set_aside(receipt.name, f"the ledger rejected its content ({detail})")


def _batches(receipts: Sequence[Receipt]) -> Iterator[list[Receipt]]:
    batch: list[Receipt] = []
    size = 0
    for receipt in receipts:
        if batch and (len(batch) == BATCH_EVENTS or size + len(receipt.body) > BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(receipt)
        size += len(receipt.body)
    if batch:
        yield batch
