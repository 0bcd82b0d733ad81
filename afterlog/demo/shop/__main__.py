"""Serves the shop on a socket that it inherits: `python -m afterlog.demo.shop DESCRIPTOR DATABASE`.

Agents call `POST /OPERATION`. Afterlog itself calls two routes like a payment service's, which need SHOP_TOKEN:
`GET /charges?key=KEY` and `POST /charges/CHARGE/refunds`.
"""

import json
import os
import random
import re
import socket
import sqlite3
import sys
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote

from afterlog.demo.shop import page
from afterlog.demo.shop.caller import Declined
from afterlog.demo.shop.database import Database

# The pace of a service across a network, so that a timeline has bars to draw.
LATENCY_SECONDS = (0.1, 0.4)
NEED_THE_TOKEN = ("find_charges", "refund_charge")


def serve(listener: socket.socket, database: Database) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path, _, query = self.path.partition("?")
            if path == "/charges":
                self._perform("find_charges", key=parse_qs(query).get("key", [""])[0])
            elif path == "/":
                with database.open() as db:
                    self._send(HTTPStatus.OK, "text/html", page.render(db, os.environ["AFTERLOG_URL"]))
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

        def do_POST(self) -> None:
            if refund := re.fullmatch("/charges/([^/]+)/refunds", self.path):
                self._perform("refund_charge", charge=unquote(refund[1]))
            else:
                self._perform(self.path.lstrip("/"))

        def log_message(self, *arguments: object) -> None:
            """The terminal is for the sign-in link."""

        def _perform(self, operation: str, **from_address: str) -> None:
            try:
                args = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}") | from_address
                given = self.headers.get("Authorization")
                if operation in NEED_THE_TOKEN and given != f"Bearer {os.environ['SHOP_TOKEN']}":
                    # It quotes the header, as careless services do. Afterlog keeps that out of its record.
                    self._send(HTTPStatus.UNAUTHORIZED, "application/json", json.dumps({"error": f"{given} is wrong"}))
                    return
                if key := self.headers.get("Idempotency-Key", ""):
                    time.sleep(random.uniform(*LATENCY_SECONDS))
                status, answer = HTTPStatus.OK, database.perform(operation, key, args)
            except Declined as error:
                status, answer = HTTPStatus.UNPROCESSABLE_ENTITY, {"error": str(error)}
            except (ValueError, TypeError, sqlite3.IntegrityError, sqlite3.ProgrammingError) as error:
                status, answer = HTTPStatus.BAD_REQUEST, {"error": f"bad arguments for {operation}: {error}"}
            if operation.startswith("get_"):
                time.sleep(random.uniform(*LATENCY_SECONDS))
            self._send(status, "application/json", json.dumps(answer))

        def _send(self, status: HTTPStatus, kind: str, text: str) -> None:
            body = text.encode(errors="replace")
            with suppress(ConnectionError):  # agents here do get killed
                self.send_response(status)
                self.send_header("Content-Type", f"{kind}; charset=utf-8")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

    server = ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    server.serve_forever()


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), Database(Path(sys.argv[2])))
