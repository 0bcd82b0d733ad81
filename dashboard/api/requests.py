"""The routes by which an admin sets the HTTP requests that stand in for an executor."""

from django.http import HttpResponse
from ninja import Router
from pydantic import ConfigDict

from dashboard.api.schemas import Reasoned
from ledger.core.json_text import Json
from ledger.core.protocol.answers import Document
from ledger.core.requests import Request
from ledger.delivery import request_settings
from ledger.delivery.request_settings import NewRequest
from ledger.models import Project
from ledger.web.access import ADMINS, PEOPLE, KeyedRequest
from ledger.web.bodies import parse
from ledger.web.fields import Term
from ledger.web.openapi import takes
from ledger.web.paging import Page
from ledger.web.responses import answer

router = Router(auth=ADMINS, by_alias=True)

_KINDS = {"tool": ("undo", "probe"), "agent": ("resume",)}


class NewToolRequests(Reasoned):
    model_config = ConfigDict(extra="forbid")

    undo: NewRequest | None = None
    probe: NewRequest | None = None


class NewAgentRequest(Reasoned):
    model_config = ConfigDict(extra="forbid")

    resume: NewRequest | None = None


class ToolRequests(Document):
    tool: str
    undo: Request | None
    probe: Request | None


class AgentRequest(Document):
    agent: str
    resume: Request | None


@router.get("/tools", auth=PEOPLE, response=Page[ToolRequests])
def list_tools(request: KeyedRequest) -> HttpResponse:
    """Those that have a request. Of its headers, only the names are shown."""
    return answer(Page(items=list(_by_name(request.auth.project, "tool").values())))


@router.get("/tools/{path:tool}", auth=PEOPLE, response=ToolRequests)
def get_tool(request: KeyedRequest, tool: Term) -> HttpResponse:
    return _one(request.auth.project, "tool", tool)


@router.put("/tools/{path:tool}", response=ToolRequests, openapi_extra=takes(NewToolRequests))
def set_tool(request: KeyedRequest, tool: Term) -> HttpResponse:
    """Replaces the tool's undo and its probe. One that is left out is removed."""
    body, key = parse(request, NewToolRequests), request.auth
    request_settings.put(key.project, key.actor, body.reason, tool, {"undo": body.undo, "probe": body.probe})
    return _one(key.project, "tool", tool)


@router.get("/agents", auth=PEOPLE, response=Page[AgentRequest])
def list_agents(request: KeyedRequest) -> HttpResponse:
    """Those whose resume is a request."""
    return answer(Page(items=list(_by_name(request.auth.project, "agent").values())))


@router.put("/agents/{path:agent}", response=AgentRequest, openapi_extra=takes(NewAgentRequest))
def set_agent(request: KeyedRequest, agent: Term) -> HttpResponse:
    """Replaces the request that starts the agent after a resume, or removes it."""
    body, key = parse(request, NewAgentRequest), request.auth
    request_settings.put(key.project, key.actor, body.reason, agent, {"resume": body.resume})
    return _one(key.project, "agent", agent)


def _one(project: Project, of: str, name: str) -> HttpResponse:
    return answer(_by_name(project, of).get(name) or {of: name} | dict.fromkeys(_KINDS[of]))


def _by_name(project: Project, of: str) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for row in request_settings.current(project):
        if row.kind in _KINDS[of]:
            entry = found.setdefault(row.subject, {of: row.subject} | dict.fromkeys(_KINDS[of]))
            entry[row.kind] = row.definition.model_dump(exclude_none=True)
    return found
