"""The shop's SQLite file, and its promise about idempotency keys."""

import json
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path
from typing import Any

from afterlog.demo.shop.caller import Declined
from afterlog.demo.shop.operations import Answer, Operations


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self.open() as db:
            db.executescript(Path(__file__).with_name("schema.sql").read_text())

    def open(self) -> closing[sqlite3.Connection]:
        db = sqlite3.connect(self._path, timeout=20)
        db.row_factory = sqlite3.Row
        return closing(db)

    def perform(self, operation: str, key: str, args: dict[str, Any]) -> Answer:
        if operation.startswith("_") or not callable(getattr(Operations, operation, None)):
            raise Declined(f"there is no operation {operation!r}")
        key = key or f"shop_{uuid.uuid4().hex[:12]}"
        with self.open() as db, db:
            db.execute("BEGIN IMMEDIATE")
            if earlier := db.execute("SELECT * FROM requests WHERE request_key = ?", (key,)).fetchone():
                if earlier["operation"] != operation:
                    raise Declined(f"that idempotency key was used to {earlier['operation']}")
                db.execute("UPDATE requests SET repeats = repeats + 1 WHERE id = ?", (earlier["id"],))
                return dict(json.loads(earlier["answer"]))
            answer: Answer = getattr(Operations(db, key), operation)(**args)
            if db.total_changes:
                db.execute(
                    "INSERT INTO requests (request_key, operation, order_id, args, answer) VALUES (?, ?, ?, ?, ?)",
                    (key, operation, args.get("order"), json.dumps(args), json.dumps(answer)),
                )
            return answer
