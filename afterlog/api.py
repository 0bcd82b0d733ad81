"""The HTTP API: its routes joined together, and every way that one can fail turned into problem+json."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.core.exceptions import TooManyFieldsSent
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.urls import URLPattern, URLResolver, re_path
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI, Swagger
from ninja.errors import ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation

from dashboard.api import (
    abort_budget,
    audit,
    bulk,
    decisions,
    erasures,
    gates,
    incidents,
    masked,
    overview,
    reads,
    report,
    requests,
    resources,
    rollbacks,
)
from ingest import api as agents
from ledger.core.errors import Excessive, Forbidden, Missing, Problem, Refused
from ledger.db.outages import is_outage
from ledger.web import openapi, parameters
from ledger.web.responses import HttpProblem, problem

logger = logging.getLogger(__name__)


class Api(NinjaAPI):
    @property
    def urls(self) -> tuple[list[URLResolver | URLPattern], str, str]:
        """Ninja answers a wrong method itself, in plain text, and leaves an unknown path to Django's HTML page."""
        (*routes, root), app, namespace = super().urls
        for route in routes:
            if isinstance(route, URLPattern):
                route.callback = masked.answers(_explaining_405(route.callback))
        for router in self._get_bound_routers():
            for view in router.path_operations.values():
                for operation in view.operations:
                    parameters.refuse_unknown(operation)
        # The root is there only to be reversed.
        return [*routes, re_path("", _unknown_route), root], app, namespace

    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        document = super().get_openapi_schema(**options)
        openapi.complete(document)
        return document


def _explaining_405(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def explained(request: HttpRequest, **given: str) -> HttpResponse:
        response = view(request, **given)
        if not isinstance(response, HttpResponseNotAllowed):
            return response
        allowed = response["Allow"]
        refusal = problem(405, "method_not_allowed", f"This route takes {allowed}, not {request.method}.")
        refusal["Allow"] = allowed
        return refusal

    return explained


@csrf_exempt
def _unknown_route(request: HttpRequest) -> HttpResponse:
    return problem(404, "no_route", f"There is no route {request.path}. The routes are listed at /api/v1/docs.")


api = Api(
    title="Afterlog",
    version="1",
    description="The commit layer for AI agents' tool calls. A success answer means that the data is committed.",
    urls_namespace="api",
    docs=Swagger(settings={"validatorUrl": None}),  # By default the page asks swagger.io for a badge.
    openapi_extra={
        "tags": [
            {"name": "Agents", "description": "Write events and carry out actions. For agent and admin keys."},
            {"name": "Reading", "description": "For every key, but seals are for people, and exports for admins."},
            {"name": "Deciding", "description": "For operator and admin keys."},
            {"name": "Gates", "description": "People read these, operators approve and stop, and admins set gates."},
        ]
    },
)
api.add_router("", agents.router, tags=["Agents"])
api.add_router("", reads.router, tags=["Reading"])
api.add_router("", resources.router, tags=["Reading"])
api.add_router("", overview.router, tags=["Reading"])
api.add_router("", abort_budget.router, tags=["Reading"])
api.add_router("", audit.router, tags=["Reading"])
api.add_router("", report.router, tags=["Reading"])
api.add_router("", decisions.router, tags=["Deciding"])
api.add_router("", bulk.router, tags=["Deciding"])
api.add_router("", incidents.router, tags=["Deciding"])
api.add_router("", rollbacks.router, tags=["Deciding"])
api.add_router("", requests.router, tags=["Deciding"])
api.add_router("", erasures.router, tags=["Deciding"])
api.add_router("", gates.router, tags=["Gates"])


@api.exception_handler(Exception)
def explain(request: HttpRequest, error: Exception) -> HttpResponse:
    match error:
        case HttpProblem():
            response = problem(error.status, error.code, error.detail)
            for name, value in error.headers.items():
                response[name] = value
            return response
        case Missing():
            return problem(404, error.code, error.detail)
        case Forbidden():
            return problem(403, error.code, error.detail)
        case Refused():
            return problem(409, error.code, error.detail)
        case Excessive():
            return problem(413, error.code, error.detail)
        case Problem():
            return problem(422, error.code, error.detail)
        case TooManyFieldsSent():
            detail = f"A query may hold {settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} parameters. Ask in parts."
            return problem(422, "invalid_request", detail)
        case _ if is_outage(error):
            logger.error("%s %r: the database failed: %s", request.method, request.path, error)
            detail = "The database is unavailable or full. Send the request again later, with the same event ids."
            return explain(request, HttpProblem(503, "unavailable", detail, {"Retry-After": "1"}))
    logger.error("%s %r failed", request.method, request.path, exc_info=error)
    return problem(500, "internal_error", "The server failed to handle this request. Its log has the cause.")


@api.exception_handler(ValidationError)
def explain_parameters(request: HttpRequest, error: ValidationError) -> HttpResponse:
    faults = (f"`{fault['loc'][-1]}`: {fault['msg'].removeprefix('Value error, ')}." for fault in error.errors)
    return problem(422, "invalid_request", " ".join(faults))
