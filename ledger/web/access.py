"""Who is calling, what their role allows, and which runs they can see."""

import time

from django.conf import settings
from django.http import HttpRequest
from ninja.security import HttpBearer

from ledger.accounts import api_keys
from ledger.accounts.users import digest
from ledger.core.rules.dispatch import check_owner
from ledger.models import Key, Role, Run
from ledger.reads import queries
from ledger.web.rate import Buckets
from ledger.web.responses import HttpProblem

_MOST_REMEMBERED = 2_000

_buckets = Buckets()
_remembered: dict[str, Key] = {}  # By digest.


class KeyedRequest(HttpRequest):
    """A request that a `Bearer` has let in."""

    auth: Key


class Bearer(HttpBearer):
    """Lets in the keys of some roles. One that is bound gets in only where a route keeps it to its own agent."""

    openapi_description = "An API key, from `afterlog key create --project P --role R`."

    def __init__(self, *roles: Role, bound: bool = False) -> None:
        super().__init__()
        self.bound = bound
        self.roles = roles

    def __call__(self, request: HttpRequest) -> Key:
        return self.authenticate(request, _token(request))

    def authenticate(self, request: HttpRequest, token: str) -> Key:
        return self._allowed(_counted(_live_key(token)))

    def _allowed(self, key: Key) -> Key:
        if key.role not in self.roles:
            detail = f"This key has the role {key.role}. Use one with the role {' or '.join(self.roles)}."
            raise HttpProblem(403, "forbidden", detail)
        if key.agent and not self.bound:
            detail = f"This key is bound to the agent {key.agent}, and this route spans all agents. Use an unbound key."
            raise HttpProblem(403, "forbidden", detail)
        return key


class RememberingBearer(Bearer):
    """Lets in a key that it let in before, without a query. Its route answers only after a `guess` or `confirm`."""

    def authenticate(self, request: HttpRequest, token: str) -> Key:
        remembered = _remembered.get(digest(token))
        vars(request)["is_remembered"] = remembered is not None
        return _counted(remembered) if remembered else _remember(super().authenticate(request, token))

    def confirm(self, request: KeyedRequest) -> Key:
        if vars(request).pop("is_remembered", False):
            _remembered.pop(request.auth.digest, None)
            request.auth = _remember(self._allowed(_live_key(_token(request))))
        return request.auth


def _remember(key: Key) -> Key:
    if key.row_versions:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[key.digest] = key
    return key


AGENTS = Bearer(Role.AGENT, Role.ADMIN, bound=True)
WRITERS = RememberingBearer(*AGENTS.roles, bound=True)
READERS = Bearer(*Role)
RUN_READERS = Bearer(*Role, bound=True)
PEOPLE = Bearer(Role.VIEWER, Role.OPERATOR, Role.ADMIN)
ADMINS = Bearer(Role.ADMIN)
DECIDERS = Bearer(Role.OPERATOR, Role.ADMIN)


def find_run(request: KeyedRequest, name: str) -> Run:
    run = queries.run_named(request.auth.project, name)
    check_owner(run, request.auth.agent)
    return run


def _token(request: HttpRequest) -> str:
    scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise _unauthorized("Send an API key in the header `Authorization: Bearer KEY`.")
    return str(token.strip())


def _live_key(token: str) -> Key:
    key = api_keys.authenticate(token)
    if key is None:
        raise _unauthorized("This key is unknown or revoked. `afterlog key create` makes a new one.")
    return key


def _counted(key: Key) -> Key:
    rate = settings.AFTERLOG_MAX_RATE
    if not _buckets.take(key.pk, rate, time.monotonic()):
        detail = f"A key may send {rate:,} requests a second (AFTERLOG_MAX_RATE). Slow down, or batch the events."
        raise HttpProblem(429, "rate_limited", detail, {"Retry-After": "1"})
    return key


def _unauthorized(detail: str) -> HttpProblem:
    return HttpProblem(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})
