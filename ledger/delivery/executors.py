"""Who carries out an agent's actions: an address that an admin registered, or else whoever pulls them."""

import base64
import secrets
import time

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from ledger.append import configure
from ledger.core.enums import ActionStatus, ActionType
from ledger.core.errors import BadConfiguration
from ledger.db import sql
from ledger.delivery import egress, webhooks
from ledger.models import Action, Executor, Project

ANY_AGENT = "*"
# A puller is silent while it works on an action, which it may hold for a minute.
LISTENING_SECONDS = 90
# Pullers ask every second or so; noting each visit would be a write to disk for nothing.
SEEN_PRECISION_SECONDS = 10
_SEEN = "SELECT 1 FROM ledger_executor WHERE project_id = %s AND agent = %s AND seen_at > %s"


@transaction.atomic
def register(project: Project, agent: str, url: str, actor: str) -> str:
    """Push the agent's actions to this address from now on, and return the new secret that signs them."""
    if not (0 < len(agent) <= 200 and agent.isprintable()):
        raise BadConfiguration(f"An agent's name is 1 to 200 printable characters, or {ANY_AGENT} for every agent.")
    origin = origin_of(url)
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    fresh = {"url": url, "secret": secret, "seen_at": None}
    replaced = Executor.objects.filter(project=project, agent=agent).exclude(url="").exists()
    Executor.objects.update_or_create(project=project, agent=agent, defaults=fresh)
    # The rest of an address often holds a token, and viewers can read the ledger.
    configure(project, actor, "executor_replaced" if replaced else "executor_added", agent=agent, origin=origin)
    return secret


@transaction.atomic
def remove(project: Project, agent: str, actor: str) -> None:
    """Its actions go to the address for every agent, or else wait to be pulled. A puller returns when it next asks."""
    if not Executor.objects.filter(project=project, agent=agent).delete()[0]:
        raise BadConfiguration(f"There is no executor for {agent}.")
    configure(project, actor, "executor_removed", agent=agent)


def ping(project: Project, agent: str, actor: str) -> None:
    """Makes a signed call that asks for nothing to be done, and raises with the cause unless it is answered."""
    executor = Executor.objects.filter(project=project, agent=agent).exclude(url="").first()
    if executor is None:
        raise BadConfiguration(f"There is no address to call for {agent}.")
    configure(project, actor, "executor_tested", agent=agent)  # First, so that no call goes out unrecorded.
    if fault := webhooks.ping(executor):
        raise BadConfiguration(f"The test call for {agent} failed. {fault}")
    Executor.objects.filter(pk=executor.pk).update(seen_at=time.time())


def origin_of(url: str) -> str:
    refusal = BadConfiguration(f"An address is like https://HOST/PATH, which {url!r} is not.")
    try:
        parts = parse_url(url)
    except LocationParseError as error:
        raise refusal from error
    if parts.auth:
        raise BadConfiguration(
            "An address cannot hold a user or password. Use a request's header, or an executor's signature."
        )
    if parts.scheme not in {"http", "https"} or not parts.host or not url.isprintable() or " " in url:
        raise refusal
    try:
        egress.screen(parts.host)
    except egress.Forbidden as error:
        raise BadConfiguration(f"That address cannot be called: {error}") from error
    return f"{parts.scheme}://{parts.netloc}"


def find(project: Project, agent: str) -> Executor | None:
    """The registered address for the agent, or else the one for every agent. With neither, its actions are pulled."""
    pushed = Executor.objects.filter(project=project, agent__in=[agent, ANY_AGENT]).exclude(url="")
    by_agent = {executor.agent: executor for executor in pushed}
    return by_agent.get(agent) or by_agent.get(ANY_AGENT)


def seen(project: Project, agent: str) -> None:
    """Note that an executor has just asked for the agent's actions."""
    now = time.time()
    if not sql.prepared(_SEEN, [project.pk, agent, now - SEEN_PRECISION_SECONDS]):
        Executor.objects.update_or_create(project=project, agent=agent, defaults={"seen_at": now})


def listening(project: Project, agent: str) -> bool:
    """Whether an action for the agent has anywhere to go."""
    return _listeners().filter(project=project, agent__in=[agent, ANY_AGENT]).exists()


def unheard_undos() -> QuerySet[Action]:
    """Those whose turn has come, and that have nowhere to go."""
    theirs = _listeners().filter(Q(agent=OuterRef("agent")) | Q(agent=ANY_AGENT), project=OuterRef("run__project"))
    due = Action.objects.filter(type=ActionType.COMPENSATE, status=ActionStatus.PENDING, due_at__isnull=False)
    return due.filter(~Exists(theirs), request="")


def _listeners() -> QuerySet[Executor]:
    return Executor.objects.filter(~Q(url="") | Q(seen_at__gt=time.time() - LISTENING_SECONDS))
