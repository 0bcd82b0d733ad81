"""Webhooks and mail go to servers on loopback. For Slack and PagerDuty the request is caught, and never sent."""

import json
from dataclasses import replace

import pytest
import requests

from ledger.alerts import messages, services
from ledger.alerts.services import Message, Undelivered
from ledger.core.errors import BadConfiguration
from ledger.models import Alert, Channel, Project
from ledger.reads import incidents
from ledger.reads.incidents import Incident, Section
from tests.support.pages import Site
from tests.support.receivers import Hook
from tests.support.smtp import Mailbox

MESSAGE = Message(
    "[shop] 2 runs of packer failed", "Resume them.", "https://afterlog.example/p?a=1&b=2", "failure", "t1"
)
SLACK = "https://hooks.slack.com/services/T000/B000/s3cret"
PAGERDUTY = "pagerduty://s3cret@s3cret"


@pytest.fixture
def built(monkeypatch):
    """The bodies of the requests that would have left."""
    bodies = []

    def catch(_adapter, request, **_options):
        bodies.append(json.loads(request.body))
        response = requests.Response()
        response.status_code, response._content, response.request = 200, b"ok", request
        return response

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", catch)
    return bodies


@pytest.fixture
def about(db):
    return _about


def _about(agent):
    project = Project(pk=1, slug="shop")
    return messages.opening(
        Alert(channel=Channel(project=project)), Incident(project, agent, "failed", {Section.SAFE: 1}, 0, 0, 1)
    )


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (SLACK, "Slack incoming webhook"),
        ("slack://xoxb-1234-s3cret/#oncall", "Slack #oncall"),
        (f"{PAGERDUTY}?region=eu", "PagerDuty Events API, EU"),
        (
            "mailtos://me:s3cret@example.com?smtp=mail.example.com&to=oncall@example.com",
            "Mail mail.example.com, to oncall@example.com",
        ),
        ("https://me:s3cret@example.com:8443/s3cret?token=s3cret", "Webhook example.com:8443"),
        ("jsons://example.com/hook?+Authorization=s3cret", "Webhook example.com"),
    ],
)
def test_an_address_is_described_without_its_secrets(url, shown):
    destination = services.describe(url)
    assert f"{destination.service} {destination.label}" == shown


@pytest.mark.parametrize(
    "url",
    [
        *("", "s3cret", "syslog://", "dbus://", "file:///s3cret", "https://", "https://[s3cret", "pagerduty://"),
        "https://example.com/s3cret\n",
        "https://hooks.slack.com/s3cret",
        *(f"https://example.com:{port}/s3cret" for port in ("99999", "65536", "0", "-1", "x")),
        "mailtos://me:s3cret@example.com:99999?to=a@example.com",
        "mailtos://me:s3cret@example.com?to=a@example.com&to=b@example.com",
        "json://example.com/s3cret?-k=1&-k=2",
        "json://example.com/s3cret?redirect=yes",
        "json://example.com/s3cret?method=post;Redirect=yes",
        f"{SLACK}?blocks=yes&%74emplate=s3cret.json",
        "mailtos://me:s3cret@example.com?pgppub=key.asc",
        "mailtos://me:s3cret@example.com?to=nobody",
    ],
)
def test_any_other_address_is_refused_and_not_repeated(url):
    with pytest.raises(BadConfiguration, match="address") as refusal:
        services.describe(url)
    assert "s3cret" not in str(refusal.value)


def test_a_webhook_keeps_its_path_and_query_and_follows_no_redirect():
    with Hook() as hook:
        services.send(f"{hook.url}?token=a%2Bb%26c&k=1&k=2", MESSAGE)
        hook.statuses = [307]
        with pytest.raises(Undelivered, match=r"It answered 307\. Redirects are not followed"):
            services.send(hook.url, MESSAGE)
    assert hook.paths == ["/hook/s3cret?token=a%2Bb%26c&k=1&k=2", "/hook/s3cret"]
    assert hook.messages[0]["message"] == f"Resume them.\n{MESSAGE.link}"


@pytest.mark.parametrize("kind", [Hook, Mailbox])
def test_a_private_host_is_not_called_unless_its_network_is_allowed(settings, kind):
    settings.AFTERLOG_ALLOWED_NETWORKS = []
    with kind() as receiver, pytest.raises(Undelivered, match="AFTERLOG_ALLOWED_NETWORKS"):
        services.send(receiver.url, MESSAGE)
    assert receiver.messages == []


def test_mail_is_plain_text_and_a_name_adds_no_header(about):
    message = about("a\r\nBcc: x@example.com =?utf-8?q?x?= <b>é")
    with Mailbox() as mailbox:
        services.send(mailbox.url, message)
    (mail,) = mailbox.messages
    assert mail["Subject"] == "[shop] 1 run of a··Bcc· x·example·com ··utf-8·q·x·· ·b·é failed"
    assert (mail["To"], mail["Bcc"], mail.get_content_type()) == ("oncall@example.com", None, "text/plain")
    assert mail.get_content().splitlines() == [message.text, message.link]


def test_in_slack_a_name_is_no_mention_link_or_markup(built, about):
    services.send(SLACK, about("<!channel> @here *a* _b_ `c` [d](e) x.com :f: my_agent-2"))
    (body,) = built
    (card,) = body["attachments"]
    assert card["title"] == "[shop] 1 run of ··channel· ·here ·a· ·b· ·c· ·d··e· x·com ·f· my_agent-2 failed"
    assert not set(card["text"]) & set("<>@*`[")
    assert body["mrkdwn"] is False
    assert "github" not in str(body)


def test_pagerduty_is_triggered_and_then_resolved_under_one_key(built):
    for tone in ("failure", "warning", "success"):
        services.send(PAGERDUTY, replace(MESSAGE, tone=tone))
    assert [body["event_action"] for body in built] == ["trigger", "trigger", "resolve"]
    assert {body["dedup_key"] for body in built} == {"t1"}
    assert built[0]["links"] == [{"href": MESSAGE.link}]
    assert built[0]["payload"]["summary"].startswith(MESSAGE.title)


def test_the_longest_names_still_make_one_page(built, db):
    site = Site("s" * 50)
    for number in range(11):
        site.kill(f"{number:02}" + "語" * 198, agent="語" * 200)
    site.begin(agent="語" * 200)
    site.lapse()
    (incident,) = incidents.current(site.project)
    first = messages.opening(Alert(channel=Channel(project=site.project)), incident)
    message = messages.reminder(first, incident)
    services.send(PAGERDUTY, message)
    (body,) = built
    assert len(body["payload"]["summary"]) <= 1024
    assert body["payload"]["summary"].endswith(" ago.")
    assert body["links"] == [{"href": message.link}]
