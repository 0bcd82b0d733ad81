import json

import pytest
from django.core.management import CommandError, call_command

from ledger.alerts import channels
from ledger.models import Channel, Event
from ledger.reads import queries
from tests.support.pages import Site, words
from tests.support.receivers import Hook

PAGE = "/p/shop/settings/alerts"


def changes():
    entries = queries.entries(Event.objects.filter(type="config").order_by("seq"))
    assert "s3cret" not in json.dumps([entry.content for entry in entries])
    return [(entry.facts["change"], entry.actor) for entry in entries if entry.facts["change"].startswith("channel")]


def test_an_admin_adds_tests_changes_and_removes_a_channel_and_never_sees_its_secret_again(site):
    admin = site.person("admin")

    def do(what, **fields):
        response = admin.post(PAGE, {"do": what, **fields}, follow=True)
        assert "s3cret" not in response.text
        return words(response)

    with Hook() as hook:
        assert f"Webhook {hook.address} Nothing sent yet" in do("add", url=hook.url, remind=15)
        assert "has that address already" in do("add", url=hook.url, remind=15)
        assert "address is like" in do("add", url="ftp://s3cret", remind=15)
        number = Channel.objects.get(remind_minutes=15).pk
        hook.statuses = [404]
        assert "The test did not reach" in do("test", channel=number)
        assert "It answered 404." in words(admin.get(PAGE))
        assert "Delivered" in do("test", channel=number)
    assert [message["title"] for message in hook.messages] == ["[shop] A test of Afterlog's alerts"]
    assert "minutes apart" in do("remind", channel=number, remind=-1)
    do("remind", channel=number, remind=60)
    assert Channel.objects.get().remind_minutes == 60
    assert "There is no channel" in do("remove", channel=number)
    recorded = ("added", "tested", "tested", "changed", "removed")
    assert changes() == [(f"channel_{what}", "admin-of-shop") for what in recorded]


def test_a_test_that_got_no_answer_is_not_said_to_have_missed(site, monkeypatch):
    admin = site.person("admin")
    monkeypatch.setattr("ledger.alerts.services.SEND_SECONDS", 0.2)
    with Hook() as hook:
        hook.delay = 60
        admin.post(PAGE, {"do": "add", "url": hook.url, "remind": 15})
        said = words(admin.post(PAGE, {"do": "test", "channel": Channel.objects.get().pk}, follow=True))
    assert ("The test was sent to" in said, "may or may not have arrived" in said) == (True, True)


def test_two_webhooks_on_one_host_are_told_apart_by_number_and_by_name(site):
    admin = site.person("admin")
    with Hook() as hook:
        for path, name in (("1", ""), ("2", "Night <shift>")):
            admin.post(PAGE, {"do": "add", "url": hook.url + path, "name": name, "remind": 5})
    first, second = Channel.objects.order_by("pk").values_list("pk", flat=True)
    assert f"Channel {first} · Webhook {hook.address}" in words(admin.get(PAGE))
    assert f"Channel {second}: Night <shift> · Webhook {hook.address}" in words(admin.get(PAGE))


def test_neither_an_operator_nor_another_projects_admin_touches_a_channel(site, operator):
    with Hook() as hook:
        number = channels.add(site.project, hook.url, "admin").pk
        rival = Site("rival").person("admin")
        for what in ("test", "remind", "remove"):
            form = {"do": what, "channel": number, "remind": 5}
            assert operator.post(PAGE, form).status_code == 403
            assert "has no channel" in words(rival.post("/p/rival/settings/alerts", form))
    assert (Channel.objects.get().remind_minutes, hook.paths) == (30, [])


@pytest.mark.parametrize(
    ("url", "recorded"),
    [
        ("mailtos://me:s3cret@example.com?smtp=mail.example.com&to=oncall@example.com", "Mail (mail.example.com)"),
        ("slack://xoxb-1234-s3cret/?to=oncall@example.com", "Slack (direct messages)"),
    ],
)
def test_an_admin_sees_a_channels_recipients_and_the_record_never_holds_them(site, operator, url, recorded):
    channel = channels.add(site.project, url, "admin")
    assert "oncall@example.com" in words(site.person("admin").get(PAGE))
    channels.remind_every(channel, 5, "admin")
    channels.remove(channel, "admin")
    entries = queries.entries(Event.objects.filter(type="config"))
    assert "oncall@" not in json.dumps([entry.content for entry in entries])
    assert recorded in words(operator.get("/p/shop/audit"))


def test_the_command_adds_lists_and_removes(db):
    def alert(action, *arguments):
        return call_command("alert", action, "--project", "shop", *arguments)

    with pytest.raises(CommandError, match="no project 'shop'"):
        alert("list")
    added = alert("add", "--url", "pagerduty://s3cret@s3cret", "--remind", "0")
    number = str(Channel.objects.get().pk)
    assert added == f"Added channel {number}: PagerDuty (Events API, US)."
    assert alert("list") == f"{number}\tPagerDuty (Events API, US)\tno reminders\tnothing sent yet"
    alert("remove", number)
    with pytest.raises(CommandError, match="has no channel"):
        alert("remove", number)
    assert [change for change, _ in changes()] == ["channel_added", "channel_removed"]
