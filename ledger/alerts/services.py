"""Sends one message through apprise, to the few kinds of address that the ledger may call."""

import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from django.conf import settings

from ledger.core.errors import BadConfiguration
from ledger.delivery import egress

SEND_SECONDS = 15.0
_LONGEST_URL = 2000
_TO = ", to "  # In a label, it comes before the people whom the channel reaches.
_SLACK_HOOKS = ("hooks.slack.com", "hooks.slack-gov.com")
_EXAMPLES = (
    "https://HOST/PATH, slack://TOKEN/#CHANNEL, pagerduty://INTEGRATION_KEY@API_KEY or mailtos://USER:PASSWORD@HOST"
)


class Service(StrEnum):
    SLACK = "Slack"
    PAGERDUTY = "PagerDuty"
    MAIL = "Mail"
    WEBHOOK = "Webhook"


# Some of apprise's other schemes act on this machine, and some of its other options read files or follow redirects.
_SCHEMES = {
    "slack": Service.SLACK,
    "pagerduty": Service.PAGERDUTY,
    "mailto": Service.MAIL,
    "mailtos": Service.MAIL,
    "json": Service.WEBHOOK,
    "jsons": Service.WEBHOOK,
}
_OPTIONS = {
    Service.SLACK: ("mode", "to", "token", "user"),
    Service.PAGERDUTY: ("class", "component", "group", "region", "severity", "source"),
    Service.MAIL: ("bcc", "cc", "from", "mode", "name", "pass", "password", "reply", "smtp", "to", "user", "verify"),
    Service.WEBHOOK: ("method", "verify"),
}
_WEBHOOK_EXTRAS = ("+", " ", "-", ":")  # They mark a header, a query parameter and a field. A "+" may be read as " ".


class Undelivered(Exception):
    """Says why, in words that hold nothing secret of the address."""


@dataclass(frozen=True, slots=True)
class Message:
    title: str
    text: str
    link: str
    tone: str  # Apprise's type of notification: "failure", "warning", "info", or "success" for all clear.
    thread: str  # The same in all messages about one incident.


@dataclass(frozen=True, slots=True)
class Destination:
    service: Service
    label: str  # Tells it from others, and is no secret.
    host: str  # Empty if it is the service's own.


def describe(url: str) -> Destination:
    """Checks an address without calling or looking up anything."""
    service, plugin = _load(url)
    people: list[str] = []
    match service:
        case Service.SLACK:
            people = [name for name in plugin.channels if name and "@" in name]
            rooms = ", ".join(name for name in plugin.channels if name and "@" not in name)
            label = rooms or ("direct messages" if people else "incoming webhook")
        case Service.PAGERDUTY:
            label = f"Events API, {plugin.region_name.upper()}"
        case Service.MAIL:
            if plugin.invalid_targets:
                raise BadConfiguration("A recipient is not a mail address. Give them as ?to=oncall@example.com.")
            label, people = plugin.smtp_host, [address for _, address in plugin.targets]
        case Service.WEBHOOK:
            label = f"{plugin.host}:{plugin.port}" if plugin.port else plugin.host
    if people:
        label += _TO + ", ".join(people)
    return Destination(service, label, _host(service, plugin))


def without_people(label: str) -> str:
    return label.partition(_TO)[0]


def send(url: str, message: Message) -> None:
    from apprise import Apprise

    try:
        service, plugin = _load(url)
    except BadConfiguration as error:
        raise Undelivered(str(error)) from None
    if host := _host(service, plugin):
        check_host(host)
    body = f"{message.text}\n{message.link}"
    if service == Service.PAGERDUTY:
        body = message.text  # Its summary is at most 1,024 characters, and it has a place for links.
        # Under one key, a reminder joins the open page, and the all-clear resolves it.
        plugin.dedup, plugin.click = message.thread, message.link
        plugin.action = "resolve" if message.tone == "success" else "trigger"
    guard: AbstractContextManager[list[str]] = egress.checking_connections() if host else nullcontext([])
    with (
        guard as barred,
        Apprise(plugin).notify(body, message.title, message.tone, body_format="text", timeout=SEND_SECONDS) as result,
    ):
        if result:
            return
        if barred:
            raise _not_public(barred[0])
        if result.timeout_count:
            raise Undelivered(f"No answer came within {SEND_SECONDS:g} s.")
        # Apprise's own sentences can hold a token, so only the status is taken from them.
        if status := re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs())):
            hint = " Redirects are not followed." if status[1].startswith("3") else ""
            raise Undelivered(f"It answered {status[1]}.{hint}")
    raise Undelivered("It could not be reached, or it refused the credentials or the recipient.")


def check_host(host: str) -> None:
    """Every address must pass, since apprise picks for itself. Through a proxy, the fence sees only the proxy's."""
    try:
        found = egress.look_up(host)
    except egress.Unreached:
        raise Undelivered("Its host could not be looked up.") from None
    for address in found:
        if not egress.allowed(address):
            raise _not_public(str(address))


def _not_public(address: str) -> Undelivered:
    return Undelivered(f"It is at {address}, which is not public. Add its network to AFTERLOG_ALLOWED_NETWORKS.")


def _load(url: str) -> tuple[Service, Any]:
    # Loading apprise's plugins takes most of a second, which only those who send alerts should pay.
    from apprise import Apprise, AppriseAsset

    malformed = BadConfiguration(f"A channel's address is like {_EXAMPLES}.")
    if len(url) > _LONGEST_URL or not url.isprintable() or " " in url:
        raise malformed
    try:
        url, service = _in_apprise_form(url)
    except (KeyError, ValueError):
        raise malformed from None
    for name, _ in parse_qsl(re.sub("[;?]", "&", url.partition("?")[2])):
        if name.lower() not in _OPTIONS[service] and not (
            service == Service.WEBHOOK and name.startswith(_WEBHOOK_EXTRAS)
        ):
            raise BadConfiguration(f"A {service} address takes only these options: {', '.join(_OPTIONS[service])}.")
    asset = AppriseAsset(
        app_id="Afterlog",
        app_desc="Afterlog",
        app_url=settings.AFTERLOG_URL,
        image_url_mask="",
        image_url_logo="",
        http_redirects=False,
        allow_templates=False,
    )
    plugin = Apprise.instantiate(url, asset)
    if plugin is None:
        raise BadConfiguration(f"That is not a whole {service} address. An address is like {_EXAMPLES}.")
    return service, plugin


def _in_apprise_form(url: str) -> tuple[str, Service]:
    scheme = url.partition("://")[0].lower()
    if scheme not in ("http", "https"):
        return url, _SCHEMES[scheme]
    parts = urlsplit(url)
    if parts.hostname in _SLACK_HOOKS:
        return url, Service.SLACK
    pairs = [(f"-{name}", value) for name, value in parse_qsl(parts.query, keep_blank_values=True)]
    query = f"?{urlencode(pairs, quote_via=quote)}" if pairs else ""
    return f"{scheme.replace('http', 'json')}://{parts.netloc}{parts.path}{query}", Service.WEBHOOK


def _host(service: Service, plugin: Any) -> str:
    """Empty for the services whose hosts are fixed."""
    return str(plugin.smtp_host if service == Service.MAIL else plugin.host if service == Service.WEBHOOK else "")
