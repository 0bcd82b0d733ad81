"""Sends one message through apprise, to the few kinds of address that the ledger may call."""

import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from urllib.parse import parse_qs, parse_qsl, urlsplit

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


class Unanswered(Undelivered):
    """The message may have arrived."""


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
    _check_whole(url, service)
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
            raise Unanswered(f"No answer came within {SEND_SECONDS:g} s, so the message may or may not have arrived.")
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
        url, service, query = _in_apprise_form(url)
    except (KeyError, ValueError):
        raise malformed from None
    for name in _option_names(url):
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
    # Apprise would give up after 4 s, and report that as it does a refused connection. Our own limit comes first.
    plugin.socket_read_timeout = SEND_SECONDS + 1
    if query:  # Apprise's own parser keeps one value for a name.
        vars(plugin)["params"] = parse_qs(query, keep_blank_values=True)
    return service, plugin


def _option_names(url: str) -> list[str]:
    return [name for name, _ in parse_qsl(re.sub("[;?]", "&", url.partition("?")[2]))]


def _check_whole(url: str, service: Service) -> None:
    """Refuses what apprise would accept, and then drop or fail on."""
    if service in (Service.MAIL, Service.WEBHOOK):
        host = re.split("[/?]", url.partition("://")[2])[0].rpartition("@")[2]
        _, colon, port = host.rpartition("]")[2].partition(":")
        if colon and not (port.isdecimal() and 0 < int(port) < 65536):
            raise BadConfiguration("The port in an address is a number from 1 to 65535.")
    names = [name.lower() for name in _option_names(_in_apprise_form(url)[0])]
    if len(set(names)) < len(names):
        raise BadConfiguration("An address takes each option once. Put commas between recipients.")


def _in_apprise_form(url: str) -> tuple[str, Service, str]:
    """With the query to pass on, if it is a plain webhook."""
    scheme = url.partition("://")[0].lower()
    if scheme not in ("http", "https"):
        return url, _SCHEMES[scheme], ""
    parts = urlsplit(url)
    if parts.hostname in _SLACK_HOOKS:
        return url, Service.SLACK, ""
    return f"{scheme.replace('http', 'json')}://{parts.netloc}{parts.path}", Service.WEBHOOK, parts.query


def _host(service: Service, plugin: Any) -> str:
    """Empty for the services whose hosts are fixed."""
    return str(plugin.smtp_host if service == Service.MAIL else plugin.host if service == Service.WEBHOOK else "")
