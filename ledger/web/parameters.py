"""A reading route refuses a query that it would not follow: a filter that is ignored answers another question."""

from functools import wraps
from typing import Any

from django.http import HttpRequest
from ninja.operation import Operation

from ledger.core.errors import Invalid
from ledger.core.json_text import line


def refuse_unknown(operation: Operation) -> None:
    view = operation.view_func
    if "GET" not in operation.methods or hasattr(view, "known_parameters"):
        return
    queries: list[Any] = [model for model in operation.models if model.__ninja_param_source__ == "query"]
    known = sorted(name for model in queries for name in model.__ninja_flatten_map__)
    lists = {name for model in queries for name in model.__ninja_collection_fields__}

    @wraps(view)
    def checked(request: HttpRequest, **values: Any) -> Any:
        for name, given in request.GET.lists():
            if name not in known:
                takes = ", ".join(f"`{one}`" for one in known) or "none"
                raise Invalid("invalid_request", f"`{line(name, 80)}` is no parameter of this route. It takes {takes}.")
            if len(given) > 1 and name not in lists:
                raise Invalid("invalid_request", f"`{name}` is given {len(given)} times, and takes one value.")
        return view(request, **values)

    vars(checked)["known_parameters"] = known
    operation.view_func = checked
