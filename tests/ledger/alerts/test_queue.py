"""When a channel hears of an incident. The clock is the test's, and the webhook a real server on loopback."""

import pytest

from ledger.alerts import channels, queue
from ledger.core.rules import decisions
from ledger.decisions import single
from ledger.models import Alert, Channel
from tests.support.receivers import Hook


@pytest.fixture
def hook(desk, monkeypatch):
    for module in ("queue", "channels", "messages"):
        monkeypatch.setattr(f"ledger.alerts.{module}.time", desk.clock)
    with Hook() as hook:
        hook.channel = channels.add(desk.project, hook.url, "admin")
        yield hook


@pytest.fixture
def wait(desk, hook):
    """Time passes, a sweep runs, and every row is delivered twice, due or not. Gives the titles that arrived."""

    def titles(seconds):
        before = len(hook.messages)
        desk.wait(seconds)
        queue.sweep()
        for alert in [*Alert.objects.all()] * 2:
            queue.deliver(str(alert.pk))
        return [message["title"] for message in hook.messages[before:]]

    return titles


@pytest.fixture
def failed(desk, wait):
    """A run that failed, and whose alert is still gathering."""
    run = desk.managed(title="PRIVATE title")
    run.do("charge", args={"card": "PRIVATE"}, result="PRIVATE", tool="PRIVATE")
    run.finish("failed", reason="PRIVATE reason")
    assert wait(0) == []
    return run


OPENED = "[shop] 1 run of shop failed"


def test_runs_that_die_over_a_minute_make_one_alert_and_one_all_clear(desk, hook, wait):
    runs, heard = [], []
    for second in range(0, 130, 2):
        if second < 60:
            runs.append(desk.managed(f"order-{second}"))
        heard += wait(2)
    assert heard == ["[shop] 4 runs of shop went silent"]
    for run in runs[1:]:
        run.close()
    assert wait(0) + wait(6) == []
    runs[0].close()
    assert wait(0) + wait(6) + wait(3600) == [f"Cleared: {heard[0]}"]
    assert [message["type"] for message in hook.messages] == ["failure", "success"]
    assert not Alert.objects.exists()


def test_an_alert_has_the_diagnosis_and_a_link_and_nothing_that_the_agent_said(failed, hook, wait, settings):
    assert wait(6) == [OPENED]
    diagnosis, link = hook.messages[0]["message"].splitlines()
    assert diagnosis.startswith("1 run of shop failed")
    assert diagnosis.endswith("resume to finish it, or undo it.")
    assert link == f"{settings.AFTERLOG_URL}/p/shop/incident?agent=shop&cause=failed"
    assert "PRIVATE" not in str(hook.messages)


def test_another_cause_is_another_alert_and_every_channel_hears_of_both(desk, failed, wait):
    desk.managed("other").finish("halted")
    with Hook() as second:
        channels.add(desk.project, second.url, "admin")
        assert sorted(wait(0) + wait(6)) == [OPENED, "[shop] 1 run of shop halted"]
    assert len(second.messages) == 2


def test_what_clears_while_it_gathers_is_never_mentioned(failed, wait):
    failed.close()
    assert wait(1) + wait(6) + wait(6) == []
    assert not Alert.objects.exists()


def test_a_run_that_fails_again_at_once_is_the_same_incident(failed, wait):
    assert wait(6) == [OPENED]
    failed.resume()
    assert wait(1) == []
    failed.finish("failed")
    assert wait(1) + wait(6) + wait(6) == []


def test_a_reminder_comes_only_once_nobody_has_acted_for_the_interval(failed, hook, wait):
    assert wait(6) + wait(29 * 60) == [OPENED]
    assert wait(61) == [f"Still waiting: {OPENED}"]
    assert "It began 30 minutes ago." in hook.messages[-1]["message"]
    wait(20 * 60)
    single.decide(failed.row, decisions.note, "oncall", "Looking")
    assert wait(29 * 60) == []
    assert len(wait(61)) == 1
    channels.remind_every(hook.channel, 0, "admin")
    assert wait(86_400) == []
    channels.remind_every(hook.channel, 5, "admin")
    assert len(wait(1)) == 1


def test_after_an_outage_only_agents_that_stay_silent_for_a_lease_are_reported(desk, wait):
    alive, _dead = desk.managed("alive"), desk.managed("dead")
    desk.go_down_for(300)
    assert alive.status == "interrupted lease_expired"
    assert wait(0) + wait(30) == []
    alive.heartbeat()
    assert wait(31) == ["[shop] 1 run of shop went silent"]


def test_a_failing_channel_is_tried_at_growing_intervals_until_it_hears(failed, hook, wait):
    hook.statuses = [503] * 3
    tries = []
    for seconds in (6, 1.1, 1.1, 1.1, 3):
        assert wait(seconds) == []
        tries.append(len(hook.paths))
    assert tries == [1, 2, 2, 3, 3]
    assert Channel.objects.get().last_error == "It answered 503."
    assert wait(1.1) == [OPENED]
    assert Channel.objects.get().last_error == ""


def test_an_all_clear_that_nobody_takes_is_given_up(failed, hook, wait):
    wait(6)
    failed.close()
    hook.statuses = [500] * 100
    for _ in range(queue.ALL_CLEAR_TRIES + 3):
        wait(queue.LONGEST_PAUSE + 1)
    assert len(hook.paths) == 1 + queue.ALL_CLEAR_TRIES
    assert not Alert.objects.exists()


def test_an_alert_whose_worker_died_is_sent_once_its_lease_is_over(failed, wait, monkeypatch):
    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(channels, "send", die)
        with pytest.raises(SystemExit):
            wait(6)
    assert wait(queue.LEASE - 1) == []
    assert wait(2) == [OPENED]


def test_a_sweep_and_a_delivery_that_cross_a_send_neither_repeat_it_nor_lose_the_all_clear(failed, wait, monkeypatch):
    send = channels.send

    def crossed(channel, message):
        monkeypatch.setattr(channels, "send", send)
        assert wait(1) == []
        failed.close()
        assert wait(1) == []
        return send(channel, message)

    monkeypatch.setattr(channels, "send", crossed)
    assert wait(6) == [OPENED]
    assert wait(6) + wait(6) == [f"Cleared: {OPENED}"]


def test_the_sweep_calls_no_channel_and_a_removed_channel_hears_nothing(desk, failed, hook, wait):
    desk.wait(6)
    queue.sweep()
    assert Alert.objects.get().queued_at
    channels.remove(hook.channel, "admin")
    wait(6)
    assert hook.paths == []


def test_a_request_is_told_at_once_with_a_link_and_no_arguments(desk, hook, wait):
    desk.gate("large", then="approve", reason="PRIVATE")
    asked = desk.observed().ask("PRIVATE", args={"card": "PRIVATE"})
    assert wait(0) == ["[shop] shop asks for an approval"]
    assert hook.messages[0]["message"].endswith(asked["url"])
    assert "PRIVATE" not in str(hook.messages)
    desk.decide(asked)
    assert wait(0) + wait(6) == ["Cleared: [shop] shop asks for an approval"]


def test_a_limit_that_refuses_many_calls_is_one_alert(desk, hook, wait):
    desk.gate("hourly", then="limit", max=0, per=60)
    heard = []
    for number in range(5):
        desk.observed().ask(f"s{number}")
        heard += wait(4)
    assert heard == ["[shop] The limit hourly is reached"]
    assert wait(400) + wait(6) == [f"Cleared: {heard[0]}"]
