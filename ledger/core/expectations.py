"""Checks a result against the JSON Schema that its step declared in `expect`."""

from functools import lru_cache
from typing import Any

import jsonschema_rs

from ledger.core.errors import Invalid
from ledger.core.values import dumps, encodable, line


def check_schema(schema: Any, field: str) -> None:
    try:
        _validator(dumps(encodable(schema)))
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = line(getattr(error, "message", str(error)), 300)
        raise Invalid("invalid_event", f"`{field}` is not a usable, self-contained JSON Schema: {reason}") from None


def mismatch(schema: Any, value: Any) -> str:
    """What is wrong with the value, or "" if it is as expected."""
    try:
        _validator(dumps(encodable(schema))).validate(encodable(value))
    except jsonschema_rs.ValidationError as error:
        path = "".join(f"/{part}" for part in error.instance_path)
        return line(f"{path}: {error.message}" if path else error.message, 500)
    except ValueError as error:
        return line(f"It could not be checked: {error}", 500)
    return ""


@lru_cache(maxsize=256)
def _validator(schema: str) -> jsonschema_rs.Validator:
    # The schema is an agent's: it may not fetch a reference, nor run a pattern that backtracks.
    return jsonschema_rs.validator_for(schema, offline=True, pattern_options=jsonschema_rs.RegexOptions())
