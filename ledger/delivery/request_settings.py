"""An admin's changes to the HTTP requests that stand in for an executor."""

import json
import re
import secrets
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from django.db import transaction
from pydantic import Field, StrictStr

from ledger import encryption
from ledger.append import configure
from ledger.core.enums import Phase
from ledger.core.errors import BadConfiguration, Invalid
from ledger.core.gates import expressions
from ledger.core.json_text import dumps, line
from ledger.core.protocol.events import read_id
from ledger.core.requests import BLANK, NAMES, Request, Terms, texts
from ledger.core.rules.recovery.decisions import check_reason
from ledger.delivery import executors
from ledger.models import Action, HttpRequest, Project, Rollback

LONGEST = 20_000  # Characters of a request, as JSON.
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_OUR_HEADERS = ("host", "idempotency-key", "content-length", "transfer-encoding", "connection")
CONDITIONS = {"undo": ("ok_if",), "resume": ("ok_if",), "probe": ("applied_if", "not_applied_if", "result")}


class NewRequest(Terms):
    headers: dict[StrictStr, StrictStr] | None = Field(
        None, description="Never shown again. Leave it out to keep those of the request before, for the same host."
    )


def current(project: Project) -> list[HttpRequest]:
    return list(HttpRequest.objects.filter(project=project, current=True).order_by("subject", "-kind"))


def put(project: Project, actor: str, reason: str, subject: str, given: Mapping[str, NewRequest | None]) -> None:
    """Sets the requests of these kinds for a tool or an agent, and removes those that are None.

    What is approved or under way goes ahead with the request that it had.
    """
    check_reason(reason)
    try:
        read_id(subject)
    except ValueError:
        raise Invalid("invalid_request", "A tool's or an agent's name is 1 to 200 printable characters.") from None
    for kind, new in given.items():
        if new:
            check(kind, new)
    with transaction.atomic():
        Project.objects.select_for_update(no_key=True).get(pk=project.pk)  # One change at a time.
        for kind, new in given.items():
            _replace(project, actor, reason, kind, subject, new)


def forget_old_headers() -> None:
    """Those of replaced requests, unless an action has them, or a rollback that is still reaching its runs may."""
    in_use = Action.objects.filter(open=True, request__gt="").values("request")
    starting = Rollback.objects.filter(phase=Phase.STARTING).values("project")
    old = HttpRequest.objects.filter(current=False, headers__gt="").exclude(id__in=in_use).exclude(project__in=starting)
    if old.exists():
        old.update(headers="")


def _replace(project: Project, actor: str, reason: str, kind: str, subject: str, new: NewRequest | None) -> None:
    rows = HttpRequest.objects.filter(project=project, kind=kind, subject=subject, current=True)
    old, about = rows.first(), {"kind": kind, "subject": subject, "reason": reason}
    rows.update(current=False)
    if new:
        request, headers = draft(kind, new), encryption.encrypt(dumps(new.headers)) if new.headers else ""
        if new.headers is None and old and urlsplit(old.definition.url)[:2] == urlsplit(new.url)[:2]:
            kept = old.definition
            request.header_names, request.header_blanks, headers = kept.header_names, kept.header_blanks, old.headers
        terms = request.model_dump(exclude={"id"}, exclude_none=True)
        fresh = {"id": "rq_" + secrets.token_hex(12), "terms": dumps(terms), "headers": headers}
        HttpRequest.objects.create(project=project, kind=kind, subject=subject, current=True, **fresh)
        configure(project, actor, "request_set", **about, request=terms)
    elif old:
        configure(project, actor, "request_removed", **about)


def draft(kind: str, new: NewRequest) -> Request:
    """As it would be stored. Braces in a header are a blank only if they hold a known name: it may be a secret's."""
    found = {blank for text in (new.headers or {}).values() for blank in BLANK.findall(text)}
    blanks = sorted(blank for blank in found if blank.partition(".")[0] in NAMES[kind])
    terms = new.model_dump(exclude={"headers"})
    return Request(**terms, header_names=list(new.headers or ()), header_blanks=blanks)


def check(kind: str, new: NewRequest) -> None:
    if len(json.dumps(new.model_dump())) > LONGEST:
        raise Invalid("too_large", f"`{kind}` is over the limit of {LONGEST:,} characters.")
    for field, detail in faults(kind, new):
        raise Invalid("invalid_request", f"`{kind}.{field}`: {detail}")


def faults(kind: str, new: NewRequest) -> Iterator[tuple[str, str]]:
    """Each with the field that has it."""
    if fault := _url_fault(new.url):
        yield "url", fault
    if new.body is not None and new.method == "GET":
        yield "json", "A GET has no body."
    if any(BLANK.search(name) for name in texts(new.body, names=True)):
        yield "json", "The name of a field cannot have a blank."
    known = "|".join(NAMES[kind])
    for text in texts(new.body):
        if re.search(rf"\{{\s*({known})[.\[]|\{{\0\}}", BLANK.sub("\0", text)):
            yield "json", f"{line(text, 60)} is not a blank. Write one with dots and no spaces, as in {{args.items.0}}."
    for field, found in (("url", [new.url]), ("json", texts(new.body))):
        for blank in (blank for text in found for blank in BLANK.findall(text)):
            if blank.partition(".")[0] not in NAMES[kind]:
                yield field, f"{{{line(blank, 60)}}} is unknown. A blank begins with {', '.join(NAMES[kind])}."
    for name, text in (new.headers or {}).items():
        if not (_HEADER_NAME.fullmatch(name) and text.isascii() and text.isprintable()):
            yield "headers", "Each has a name with no spaces, and one line of ASCII text."
        elif name.lower() in _OUR_HEADERS:
            yield "headers", f"{name} is set by Afterlog."
    for field in ("ok_if", "applied_if", "not_applied_if", "result"):
        if fault := _condition_fault(kind, field, getattr(new, field)):
            yield field, fault


def _url_fault(url: str) -> str:
    if not re.match(r"https?://[^/?#{}\\]+([/?]|$)", url) or "#" in url:
        return "It must begin with http:// or https:// and a host and port with no blank, and have no #."
    fixed = BLANK.sub("x", url)
    if not fixed.isascii() or re.search("[{}]|%(?![0-9A-Fa-f]{2})", fixed):
        return "Write a blank as in {args.id}, and percent-encode other braces, % and what is not ASCII."
    try:
        executors.origin_of(fixed)
    except BadConfiguration as error:
        return str(error)
    return ""


def _condition_fault(kind: str, field: str, source: str | None) -> str:
    if not source:
        is_required = kind == "probe" and field.endswith("applied_if")
        return 'It is required, as in "status == 200 && size(body.data) > 0".' if is_required else ""
    if field not in CONDITIONS[kind]:
        return f"This kind of request takes only {', '.join(CONDITIONS[kind])}."
    try:
        expressions.parse(source, expressions.OF_AN_ANSWER)
    except ValueError as error:
        return f"It {error}."
    return ""
