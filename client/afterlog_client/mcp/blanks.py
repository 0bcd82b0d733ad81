"""The blanks in a configuration, such as `{order}` and `{result.id}`, and how a call's values fill them."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from afterlog_client.calls.redaction import REDACTED
from afterlog_client.calls.values import whole
from afterlog_client.connection.transport import Json

OMITTED = "[omitted: "
_BLANK = re.compile(r"\{([^\W\d][\w-]*(?:\.[^\s.{}]+)*)\}")


class Lacking(Exception):
    def __str__(self) -> str:
        return f"the call has no value for {{{self.args[0]}}}"


def names(template: Any) -> Iterator[str]:
    """The first part of each blank."""
    if isinstance(template, str):
        yield from (blank.partition(".")[0] for blank in _BLANK.findall(template))
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from names(item)


def fill(template: Any, values: Json) -> Any:
    """A text that is only a blank takes that value's type. Raises `Lacking`."""
    if isinstance(template, dict):
        return {name: fill(item, values) for name, item in template.items()}
    if isinstance(template, list):
        return [fill(item, values) for item in template]
    if not isinstance(template, str):
        return template
    return _value(values, only[1]) if (only := _BLANK.fullmatch(template)) else text(template, values)


def text(template: str, values: Json, escape: Callable[[str], str] = str) -> str:
    def spelled(blank: re.Match[str]) -> str:
        value = _value(values, blank[1])
        return escape(value if isinstance(value, str) else json.dumps(whole(value), sort_keys=True))

    return _BLANK.sub(spelled, template)


def _value(values: Any, blank: str) -> Any:
    for part in blank.split("."):
        if isinstance(values, list) and part.isdecimal() and int(part) < len(values):
            values = values[int(part)]
        else:
            values = values.get(part) if isinstance(values, dict) else None
    # A mark would be sent in place of the value, and null would make unrelated calls one.
    if values is None or any(mark in json.dumps(values) for mark in (REDACTED, OMITTED)):
        raise Lacking(blank)
    return values
