"""`GET /metrics`, for Prometheus. Every label's values come from the code, and none from a caller."""

import logging
import math
import os
from collections.abc import Iterator
from functools import cache

from django.conf import settings
from django.db import DatabaseError, InterfaceError
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from afterlog.observability import health
from ledger.core.rules.gates.admission import REFUSALS
from ledger.web.request_stats import Tally
from ledger.web.responses import problem

logger = logging.getLogger(__name__)

_OWN = CollectorRegistry()
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_REQUESTS = Counter("afterlog_requests", "Requests answered.", ("method", "route", "status"), registry=_OWN)
_SECONDS = Histogram(
    "afterlog_request_duration_seconds", "Time to answer.", ("route",), buckets=_BUCKETS, registry=_OWN
)
_EVENTS = Counter("afterlog_events", "Events sent over HTTP, by what became of them.", ("status",), registry=_OWN)
_DECISIONS = Counter("afterlog_decisions", "The ledger's answers to agents.", ("decision",), registry=_OWN)
_REFUSALS = Counter(
    "afterlog_gate_refusals", "Calls that a gate, a person or a stop refused.", ("reason",), registry=_OWN
)
# Made at once, since Prometheus cannot see the rise that brings a series into being.
_BY_STATUS = {status: _EVENTS.labels(status) for status in ("recorded", "duplicate", "deferred", "rejected")}
_BY_DECISION = {decision: _DECISIONS.labels(decision) for decision in ("go", "done", "wait", "stop")}
_BY_REFUSAL = {reason: _REFUSALS.labels(reason) for reason in REFUSALS}


def count(method: str, route: str, status: int, seconds: float, events: Tally) -> None:
    requests, durations = _series(method, route, status)
    requests.inc()
    durations.observe(seconds)
    for name, number in events.statuses.items():
        _BY_STATUS[name].inc(number)
    for name, number in events.decisions.items():
        _BY_DECISION[name].inc(number)
    for name, number in events.refusals.items():
        _BY_REFUSAL[name].inc(number)


@cache
def _series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(method, route, status), _SECONDS.labels(route)


@require_safe
@never_cache
def scrape(request: HttpRequest) -> HttpResponse:
    if not settings.AFTERLOG_METRICS_TOKEN:
        return problem(404, "no_route", "Metrics are off. Set AFTERLOG_METRICS_TOKEN to turn them on.")
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not constant_time_compare(token.strip(), settings.AFTERLOG_METRICS_TOKEN):
        refusal = problem(401, "unauthorized", "Send AFTERLOG_METRICS_TOKEN as `Authorization: Bearer TOKEN`.")
        refusal["WWW-Authenticate"] = "Bearer"
        return refusal
    shared = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    counted = MultiProcessCollector(None, shared) if shared else _OWN  # type: ignore[no-untyped-call]
    text = generate_latest(counted) + generate_latest(_Ledger())
    return HttpResponse(text, content_type="text/plain; version=0.0.4; charset=utf-8")


class _Ledger(Collector):
    """Read from the database at each scrape, so every web server reports the same."""

    def collect(self) -> Iterator[Metric]:
        try:
            now = health.read()
        except (DatabaseError, InterfaceError) as error:
            logger.error("The ledger's metrics could not be read: %s", error)
            now = None
        yield GaugeMetricFamily("afterlog_database_up", "Whether the database answered.", now is not None)
        if now is None:
            return
        swept = math.inf if now.sweep_seconds is None else now.sweep_seconds
        for name, meaning, value in (
            ("runs_needing_attention", "Runs that wait for a person.", now.runs_needing_attention),
            ("actions_open", "Undos, probes and resumes that have not ended.", now.open_actions),
            ("actions_overdue", "Open actions that were due over a minute ago.", now.overdue_actions),
            ("oldest_action_age_seconds", "Age of the oldest open action.", now.oldest_action_seconds),
            ("sweep_age_seconds", "Time since the last sweep.", swept),
            ("unsealed_age_seconds", "No unsealed event is older than this.", now.unsealed_seconds),
            ("seal_copies_failing", "Copies of a project's seals whose last try failed.", now.failing_seal_copies),
            ("verifications_failed", "Projects whose last verification found a fault.", now.failed_verifications),
            ("verification_age_seconds", "Age of the stalest verification.", now.verification_seconds),
            ("approvals_pending", "Calls that wait for a person's approval.", now.pending_approvals),
            ("oldest_approval_age_seconds", "How long the oldest of those has waited.", now.oldest_approval_seconds),
            ("limits_reached", "Limits that are refusing calls.", now.limits_reached),
            ("stops_in_force", "Stops that nobody has lifted.", now.stops),
        ):
            yield GaugeMetricFamily(f"afterlog_{name}", meaning, value)
