"""Checks that the work in the background is being done."""

import time
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings

from afterlog.config import environment
from afterlog.doctor.findings import Finding, Findings, fault, ok, warning
from afterlog.observability import health
from ledger import encryption
from ledger.alerts import channels, services
from ledger.audit import keyring, scheduled_verify, seals
from ledger.core.errors import BadConfiguration
from ledger.core.plurals import count
from ledger.db import liveness, notify
from ledger.delivery import egress
from ledger.models import Action, Channel, Executor, Project

NAMED = 5  # Stuck actions, of which an outage can leave thousands.
MISSED_SEALS = 5
_COPY_MEND = "Let the workers reach it. They then send every seal that it missed."


def broker() -> Findings:
    try:
        _waiting_sweeps()
    except Exception as error:  # noqa: BLE001  Each transport has its own.
        yield fault(f"It does not answer: {error}", "Start it, and check CELERY_BROKER_URL. Nothing is lost meanwhile.")
    else:
        yield ok("Messages are kept in files." if _on_files() else "It answers.")


def processes() -> Findings:
    now = time.time()
    served, swept = liveness.seen_at(liveness.WEB), liveness.seen_at()
    if served and served >= now - liveness.GAP:
        yield ok("A web server is alive.")
    else:
        yield fault(
            f"No web server has shown a sign of life {_since(served)}.", "Start `afterlog web`, or `afterlog up`."
        )
    if swept and swept >= now - liveness.GAP:
        yield ok("Beat and a worker are alive.")
    else:
        yield fault(f"Nothing has swept {_since(swept)}.", _why_no_sweep())


def actions() -> Findings:
    now = health.read()
    if not now.overdue_actions:
        yield ok(f"{count(now.open_actions, 'action')} open, and none overdue.")
        return
    late = Action.objects.filter(open=True, due_at__lt=time.time() - health.OVERDUE_SECONDS)
    named = ", ".join(
        f"a {action.type} of {action.run.project.slug}/{action.run.name}"
        for action in late.select_related("run__project").order_by("due_at")[:NAMED]
    )
    mend = "Start a worker or raise AFTERLOG_WORKER_THREADS; if the agent's actions are pulled, start its executor."
    yield fault(f"{count(now.overdue_actions, 'action')} overdue: {named}.", mend)


def addresses() -> Findings:
    """Looks each name up and judges it. Nothing is sent."""
    executors = Executor.objects.exclude(url="").select_related("project")
    posted = [(f"The executor of {one.agent} in {one.project.slug}", one.url) for one in executors]
    if settings.AFTERLOG_SEAL_URL:
        posted.append(("AFTERLOG_SEAL_URL", settings.AFTERLOG_SEAL_URL))
    told = list(Channel.objects.select_related("project"))
    found = [finding for who, url in posted for finding in _judge(who, url)]
    found += [finding for channel in told for finding in _judge_channel(channel)]
    yield from found or [ok(f"{len(posted) + len(told)} registered, and none is forbidden.")]


def sealing() -> Findings:
    try:
        keyring.read()
    except keyring.CannotSeal as error:
        yield fault(str(error), "Put the right key back.")
        return
    found: list[Finding] = []
    for project in Project.objects.order_by("slug"):
        status = seals.status(project)
        if status.problem:
            found.append(fault(f"This machine cannot seal {project.slug}.", status.problem))
        found.extend(
            fault(f"The {copy.kind} has no seal of {project.slug} past {copy.number}. {copy.error}", _COPY_MEND)
            for copy in status.copies
            if copy.error
        )
    if (age := health.read().unsealed_seconds) > MISSED_SEALS * settings.AFTERLOG_SEAL_SECONDS:
        mend = f"If that lasts over {settings.AFTERLOG_SEAL_SECONDS:g} s, look in the workers' logs."
        found.append(warning(f"Events may have waited {age:,.0f} s for a seal.", mend))
    if not (settings.AFTERLOG_SEAL_FOLDER or settings.AFTERLOG_SEAL_URL):
        mend = "Set AFTERLOG_SEAL_FOLDER or AFTERLOG_SEAL_URL."
        found.append(warning("No seal is kept elsewhere, so a rewritten ledger would go unnoticed.", mend))
    yield from found or [ok("The key is here, and the copies go through.")]


def verification() -> Findings:
    found: list[Finding] = []
    for project in Project.objects.order_by("slug"):
        last = scheduled_verify.latest(project)
        if last and last.problems:
            mend = (
                f"`afterlog verify --project {project.slug}` lists every fault. Keep a copy of the database as it is."
            )
            found.append(fault(f"{project.slug} failed its last one. {last.problems[0]}", mend))
        elif not (last and last.checked_at and last.checked_at > time.time() - 2 * scheduled_verify.EVERY_SECONDS):
            mend = "Workers make one a day, and the project's Audit page can ask for one now."
            found.append(warning(f"{project.slug} has had none {_since(last.checked_at if last else None)}.", mend))
    yield from found or [ok("Every project passed its last one.")]


def _judge(who: str, url: str) -> Findings:
    if isinstance(url, encryption.Locked):
        yield fault(f"{who} cannot be called.", encryption.LOCKED)
        return
    try:
        egress.resolve(urlsplit(url).hostname or "")
    except egress.Forbidden as error:
        yield fault(f"{who} is forbidden.", str(error))
    except egress.Unreached as error:
        yield fault(f"{who}: {error}", "Mend the name or this machine's resolver.")


def _judge_channel(channel: Channel) -> Findings:
    who = f"Channel {channel.pk} of {channel.project.slug}"
    try:
        if host := services.describe(channels.address(channel)).host:
            services.check_host(host)
    except (BadConfiguration, services.Undelivered) as error:
        yield fault(f"{who} cannot be called. {error}", "Allow its network, or replace the channel.")
    else:
        if channel.last_error:
            yield warning(f"{who} failed last time. {channel.last_error}", "Send it a test from Settings.")


def _why_no_sweep() -> str:
    try:
        waiting = _waiting_sweeps()
    except Exception:  # noqa: BLE001  The broker's own check has said why.
        return "Mend the broker first."
    if waiting:
        return "Sweeps wait in the broker, and no worker takes them. Start `afterlog worker`, or `afterlog up`."
    return "No sweep is being sent. Start `afterlog beat`, and `afterlog worker` if none runs; or `afterlog up`."


def _on_files() -> bool:
    return bool(settings.CELERY_BROKER_URL == environment.FILESYSTEM_BROKER)


def _waiting_sweeps() -> int:
    if _on_files():
        return len(list(Path(settings.AFTERLOG_HOME).glob("broker/*.sweep.msg")))
    return notify.waiting("sweep")


def _since(moment: float | None) -> str:
    return "yet" if moment is None else f"for {time.time() - moment:,.0f} s"
