"""The OpenAPI description. Routes read their own bodies, so ninja cannot infer those, nor the errors."""

import copy
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from ledger.web.responses import PROBLEM, Problem

_ANY_ROUTE = {
    401: "The key is missing, unknown or revoked.",
    403: "The key's role, or the agent that it is bound to, does not allow this.",
    422: "A field is missing or wrong.",
    429: "The key sent too many requests. See Retry-After.",
    503: "The database is unavailable or full. See Retry-After.",
}
_NAMED = {404: "The key's project has nothing by that id."}
_WITH_A_BODY = {
    400: "The body broke off.",
    413: "The body is too large.",
    415: "The Content-Encoding is not gzip.",
}


def schema(shape: Any, mode: JsonSchemaMode = "serialization") -> dict[str, Any]:
    # As the item of a list, a model becomes a reference like any other, and keeps its name.
    listed = TypeAdapter(list[shape]).json_schema(ref_template="#/components/schemas/{model}", mode=mode)
    return {**listed["items"], "$defs": listed.get("$defs", {})}


def takes(shape: Any, conflict: str = "", missing: str = "") -> dict[str, Any]:
    """For a route's `openapi_extra`: its JSON body, and when it answers 409 and 404."""
    return {
        "requestBody": {"required": True, "content": {"application/json": {"schema": schema(shape, "validation")}}},
        "responses": problems({status: meaning for status, meaning in ((404, missing), (409, conflict)) if meaning}),
    }


def problems(meanings: Mapping[int, str], shape: Any = Problem) -> dict[int, Any]:
    return {
        status: {"description": meaning, "content": {PROBLEM: {"schema": schema(shape)}}}
        for status, meaning in meanings.items()
    }


def complete(document: dict[str, Any]) -> None:
    """Adds the errors that routes share, and moves the definitions made by `schema` to the components."""
    for path, operations in document["paths"].items():
        for method, declared in operations.items():
            shared = _ANY_ROUTE | (_WITH_A_BODY if method != "get" else {}) | (_NAMED if "{" in path else {})
            operations[method] = operation = copy.deepcopy(declared)  # Parts of it belong to the route.
            operation["responses"] = dict(sorted((problems(shared) | operation["responses"]).items()))
            for part in (operation.get("requestBody", {}), *operation["responses"].values()):
                for content in part.get("content", {}).values():
                    document["components"]["schemas"].update(content["schema"].pop("$defs", {}))
