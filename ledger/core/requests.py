"""An undo, a probe or a resume as an HTTP request with blanks, and how a step's values fill those in.

A value only ever takes the place of its blank: it is percent-encoded in an address, and is one value in JSON.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field

from ledger.core import payload_fields
from ledger.core.gates.expressions import REDACTED
from ledger.core.json_text import Json, dumps
from ledger.core.state import Run, Step

_OF_A_STEP = ("args", "idempotency_key", "key", "resource", "run", "step")
NAMES = {"undo": (*_OF_A_STEP, "result"), "probe": _OF_A_STEP, "resume": ("run", "agent", "attempt", "labels")}
BLANK = re.compile(r"\{(\w+(?:\.[^\s.{}]+)*)\}")


class Lacking(Exception):
    """Its argument is the blank that cannot be filled."""


class Terms(BaseModel):
    model_config = ConfigDict(extra="forbid", serialize_by_alias=True, validate_by_name=True)

    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    url: str = Field(description="Its path and query may have blanks, as in `{args.id}`.")
    body: Any = Field(None, alias="json", description="A text that is only a blank takes that value's type.")
    ok_if: str | None = Field(None, description="Of an undo or a resume: CEL over `status` and `body`.")
    applied_if: str | None = Field(None, description="Required of a probe.")
    not_applied_if: str | None = Field(None, description="Required of a probe.")
    result: str | None = Field(None, description="Of a probe: CEL that gives the call's result, if it was applied.")


class Request(Terms):
    """As it is stored. It never changes, so an approval can name it. Its headers' texts are kept apart, encrypted."""

    id: str = ""
    header_names: list[str] = []
    header_blanks: list[str] = []

    def call(self, values: Json) -> Json:
        """What would be sent, for an approver to see. Raises `Lacking`."""
        for blank in self.header_blanks:
            _in_header(values, blank)
        url = BLANK.sub(lambda blank: _in_url(values, blank[1]), self.url)
        body = {} if self.body is None else {"json": _filled(self.body, values)}
        return {"method": self.method, "url": url, **body, "header_names": self.header_names}

    def lacking(self, values: Json) -> str:
        try:
            self.call(values)
        except Lacking as lack:
            return str(lack)
        return ""

    def headers(self, texts: Mapping[str, str], values: Json) -> dict[str, str]:
        def fill(blank: re.Match[str]) -> str:
            return _in_header(values, blank[1]) if blank[1] in self.header_blanks else blank[0]

        return {name: BLANK.sub(fill, text) for name, text in texts.items()}


def values_of_step(run: str, step: Step, from_log: bool) -> Json:
    """A call that is known from a log was never given its idempotency key, so no service knows it by that."""
    declared, evidence = payload_fields.declared(step), json.loads(step.evidence)
    found = {"run": run, "step": step.name, "idempotency_key": None if from_log else step.idempotency_key or None}
    found |= {"key": declared.get("key"), "resource": declared.get("resource"), "result": evidence.get("result")}
    found["args"] = declared.get("args")
    return {name: value for name, value in found.items() if payload_fields.is_whole(value)}


def values_of_run(run: Run) -> Json:
    return {"run": run.name, "agent": run.agent, "attempt": run.attempt, "labels": json.loads(run.labels)}


def texts(value: Any, *, names: bool = False) -> Iterator[str]:
    """Every text in a JSON value, or every name of a field."""
    if isinstance(value, dict | list):
        yield from value if names and isinstance(value, dict) else ()
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts(item, names=names)
    elif isinstance(value, str) and not names:
        yield value


def _value(values: Any, blank: str) -> Any:
    for part in blank.split("."):
        if isinstance(values, list) and part.isdecimal() and int(part) < len(values):
            values = values[int(part)]
        elif isinstance(values, dict) and part in values:
            values = values[part]
        else:
            raise Lacking(blank)
    if any(REDACTED in text for text in texts(values)):  # It would be written in the secret's place.
        raise Lacking(blank)
    return values


def _text(values: Json, blank: str) -> str:
    value = _value(values, blank)
    if value is None or isinstance(value, dict | list):
        raise Lacking(blank)
    return value if isinstance(value, str) else dumps(value)


def _in_url(values: Json, blank: str) -> str:
    if (text := _text(values, blank)) not in ("", ".", ".."):
        with suppress(UnicodeEncodeError):
            return quote(text, safe="")
    raise Lacking(blank)


def _in_header(values: Json, blank: str) -> str:
    text = _text(values, blank)
    if not (text and text.isascii() and text.isprintable()):
        raise Lacking(blank)
    return text


def _filled(template: Any, values: Json) -> Any:
    if isinstance(template, dict):
        return {name: _filled(item, values) for name, item in template.items()}
    if isinstance(template, list):
        return [_filled(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if whole := BLANK.fullmatch(template):
        return _value(values, whole[1])
    return BLANK.sub(lambda blank: _text(values, blank[1]), template)
