"""The one way that every process writes its log: a line of text or of JSON on standard error."""

import json
import logging
import threading
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from logging.config import dictConfig
from typing import Any

from afterlog.observability import log_redaction

# Gives the fields of the request in hand. They are worked out only if a line is written.
context: ContextVar[Callable[[], dict[str, Any]]] = ContextVar("context", default=dict)

_FIELDS = ("request_id", "method", "route", "status", "duration_ms", "project", "run", "action")


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        known = context.get()() | vars(record)
        fields = {name: known[name] for name in _FIELDS if known.get(name) is not None}
        raised = record.exc_info[1] if record.exc_info else None
        raised = getattr(raised, "exc", raised) if type(raised).__name__ == "ExceptionWithTraceback" else raised
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        said = log_redaction.message(record)
        if self._as_json:
            line = {"time": at, "level": record.levelname, "logger": record.name, "pid": record.process}
            failure = {"error": log_redaction.error(raised), "traceback": log_redaction.trace(raised)} if raised else {}
            return json.dumps(line | {"message": said} | fields | failure, default=str)
        pairs = "".join(f" {name}={json.dumps(value, default=str)}" for name, value in fields.items())
        tail = f"\n{log_redaction.trace(raised)}" if raised else ""
        return f"{at} {record.levelname} {record.name}: {said}{pairs}{tail}"


def configuration(level: str, as_json: bool) -> dict[str, Any]:
    # Below WARNING, libraries log SQL with its values, tokens, and tasks' arguments.
    libraries = "ERROR" if level == "ERROR" else "WARNING"
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"discreet": {"()": Formatter, "as_json": as_json}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "discreet"}},
        "filters": {"raised": {"()": lambda: _raised}},
        "root": {"handlers": ["stderr"], "level": libraries},
        "loggers": {
            **{name: {"level": level} for name in log_redaction.OWN},
            "afterlog.management.service": {"level": "INFO"},  # That it started, and what it restarted.
            # Its warnings can hold a channel's token. The ledger reads them, and logs what is safe.
            "apprise": {"level": "WARNING", "propagate": False},
            "django": {"handlers": [], "level": libraries},
            # A 4xx was explained to the caller, and a 5xx has its line from `afterlog.request`.
            "django.request": {"level": "ERROR", "filters": ["raised"]},
            "gunicorn.error": {"handlers": [], "propagate": True, "level": "INFO" if level == "DEBUG" else level},
        },
    }


def configure(config: dict[str, Any]) -> None:
    """Also takes over what Python would print by itself, with values and all."""
    dictConfig(config)
    logging.captureWarnings(True)
    if threading.excepthook is threading.__excepthook__:
        threading.excepthook = _thread_died


def _raised(record: logging.LogRecord) -> bool:
    return bool(record.exc_info)


def _thread_died(death: threading.ExceptHookArgs) -> None:
    if death.exc_type is not SystemExit:
        logging.getLogger(__name__).error("A thread died.", exc_info=death.exc_value)
