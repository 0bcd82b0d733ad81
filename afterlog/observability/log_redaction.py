"""Decides what of a log record may be written. Logs leave the machine, and an erasure does not reach them.

So it lets through what is known to be safe, and not whatever is not known to be secret.
"""

import logging
import re
import traceback
from collections.abc import Mapping

OWN = ("afterlog", "dashboard", "ingest", "ledger")
WITHHELD = "[withheld]"
# Their errors are about connections and settings. None is ever given a payload.
_PLAIN_LIBRARIES = ("amqp", "kombu", "redis", "urllib3")
_PLAIN_ERRORS = {"CannotSeal", "ImportError", "ImproperlyConfigured", "ModuleNotFoundError"}
# Faults of the database itself, and not of a statement. The rows that PostgreSQL quotes begin on the second line.
_OUTAGES = {"InterfaceError", "OperationalError"}
# The loggers whose arguments are about processes and the broker, and the fields of Celery's that name a task.
_PLAIN_LOGGERS = ("celery.apps.", "celery.beat", "gunicorn.error")
_PLAIN_FIELDS = {"description", "id", "name"}
# Libraries' messages that quote a request, a task's message or a value. What the group matches is kept.
_QUOTING = re.compile(
    r"(Invalid request from ip=\S*?):\s|(Error handling request)|(Invalid HTTP_HOST header)|(Forbidden \(.{0,40}?\)):"
    r"|(Can't decode message body|Received (?:unregistered task|invalid task message|and deleted unknown message))"
    r"|(\S+:\d+: \w+Warning):"
)
_SECRETS = re.compile(
    r"(?<![A-Za-z0-9])al_[0-9a-f]{20,}|whsec_[\w+/=]+|(?<=://)[^/\s@]+(?=@)"
    r"|(?:(?<=/link/)|(?<=/join/)|(?<=/reset/))[\w/-]{20,}"
)


def message(record: logging.LogRecord) -> str:
    if isinstance(record.msg, BaseException):
        return error(record.msg)
    foreign = record.name.partition(".")[0] not in OWN
    plain = not foreign or record.name.startswith(_PLAIN_LOGGERS) or "connect to" in str(record.msg)
    text = str(record.msg)
    try:
        if foreign and (quoting := _QUOTING.match(record.getMessage())):
            return next(filter(None, quoting.groups()))
        if isinstance(record.args, Mapping):
            text %= {name: _value(value, plain or name in _PLAIN_FIELDS) for name, value in record.args.items()}
        elif record.args:
            text %= tuple(_value(value, plain) for value in record.args)
    except (TypeError, ValueError, KeyError):
        pass  # The template alone: `logging` would answer an error here by printing the arguments.
    return _SECRETS.sub(WITHHELD, text)


def error(raised: BaseException) -> str:
    """Its type, and its words only if they cannot quote a value."""
    kind = type(raised)
    name = kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__name__}"
    outage = any(parent.__name__ in _OUTAGES for parent in kind.__mro__)
    if outage or kind.__name__ in _PLAIN_ERRORS or kind.__module__.partition(".")[0] in _PLAIN_LIBRARIES:
        words = str(raised).partition("\n")[0]
    elif isinstance(raised, OSError):
        words = raised.strerror or ""
    elif state := getattr(raised, "sqlstate", None):
        constraint = getattr(getattr(raised, "diag", None), "constraint_name", None)
        words = f"SQLSTATE {state}" + (f", constraint {constraint}" if constraint else "")
    else:
        words = getattr(raised, "sqlite_errorname", "")
    return f"{name}: {_SECRETS.sub(WITHHELD, words)}" if words else name


def trace(raised: BaseException) -> str:
    """A traceback with every frame and cause, first cause first."""
    chain: list[BaseException] = []
    link: BaseException | None = raised
    while link is not None and not any(link is seen for seen in chain):
        chain.append(link)
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return "\nwhich led to:\n".join(
        "".join(["Traceback (most recent call last):\n", *traceback.format_tb(one.__traceback__), error(one)])
        for one in reversed(chain)
    )


def _value(value: object, plain: bool) -> object:
    if isinstance(value, BaseException):
        return error(value)
    return value if plain or isinstance(value, int | float) else WITHHELD
