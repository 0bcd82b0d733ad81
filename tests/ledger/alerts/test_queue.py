"""When a channel hears of an incident. The clock is the test's, and the webhook a real server on loopback."""

import pytest

from ledger.accounts import projects
from ledger.alerts import channels, queue, services
from ledger.core.rules.recovery import decisions
from ledger.decisions import rollbacks, selection, single
from ledger.models import Alert, Channel
from tests.support.desk import UNDO
from tests.support.receivers import Hook

OPENED = "[shop] 1 run of shop failed"


def fail(desk, name, mid_write=False):
    run = desk.managed(name)
    if mid_write:
        run.ask("charge")
    run.finish("failed")
    return run


def test_a_short_wave_is_one_alert_with_its_whole_count_and_one_all_clear(desk, hook, wait):
    runs, heard = [], []
    for second in range(15):
        runs += [fail(desk, f"order-{second}-{n}", mid_write=second > 9 and not n) for n in range(2)]
        heard += wait(1)
    assert heard == []
    assert wait(5) + wait(5.1) == ["[shop] 30 runs of shop failed"]
    assert "In doubt: order-10-0, order-11-0, order-12-0, order-13-0, order-14-0. " in hook.messages[0]["message"]
    for run in runs[1:]:
        run.close()
    assert wait(0) + wait(6) + wait(120) == []
    runs[0].close()
    assert wait(0) + wait(6) + wait(3600) == ["Cleared: [shop] 30 runs of shop failed"]
    assert [message["type"] for message in hook.messages] == ["failure", "success"]
    assert not Alert.objects.exists()


def test_a_wave_without_end_is_told_within_half_a_minute_and_followed_up_ever_less_often(desk, hook, wait):
    channels.remind_every(hook.channel, 0, "admin")
    heard, second = {}, 0
    for number, pause in enumerate([0] + [3.01] * 10 + [30.01] * 32):
        fail(desk, f"order-{number}")
        second += int(pause)
        heard |= dict.fromkeys(wait(pause), second)
    assert list(heard.values()) == [30, 90, 210, 450, 930]
    assert list(heard)[:2] == ["[shop] 11 runs of shop failed", "Worse: [shop] 13 runs of shop failed"]
    assert wait(960) + wait(86_400) == ["Worse: [shop] 43 runs of shop failed"]


def test_a_run_that_comes_into_doubt_is_a_turn_for_the_worse_and_one_that_leaves_is_not(desk, failed, hook, wait):
    other = fail(desk, "other")
    assert wait(6) + wait(6) == ["[shop] 2 runs of shop failed"]
    other.close()
    assert wait(100) + wait(6) == []
    failed.tell("charge", "error", 1)
    assert wait(0) + wait(6) == [f"Worse: {OPENED}"]
    assert "In doubt: order. " in hook.messages[-1]["message"]
    fail(desk, "third")
    assert wait(0) + wait(6) + wait(120) == ["Worse: [shop] 2 runs of shop failed"]


def test_the_runs_in_doubt_are_named_inertly_and_within_a_bound(desk, hook, wait):
    for number in range(12):
        fail(desk, f"@here <x.com> {number:02} " + "y" * 150, mid_write=True)
    assert len(wait(0) + wait(6)) == 1
    text = hook.messages[0]["message"].splitlines()[0]
    assert "In doubt: ·here ·x·com· 00 yyy" in text
    assert "y… and 7 more. " in text
    assert len(text) < 600


def test_a_message_that_got_no_answer_is_not_sent_again_at_once(failed, hook, wait, monkeypatch):
    monkeypatch.setattr(services, "SEND_SECONDS", 1)
    hook.delay = 60
    assert wait(6) + wait(10) + wait(45) == [OPENED]
    assert "may or may not have arrived" in Channel.objects.get().last_error
    hook.delay = 0
    assert wait(6) + wait(600) == [OPENED]


@pytest.mark.extended
def test_a_webhook_that_answers_after_six_seconds_hears_once(failed, hook, wait):
    hook.delay = 6
    assert wait(6) + wait(2) + wait(90) == [OPENED]
    assert Channel.objects.get().last_error == ""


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


@pytest.mark.parametrize(("runs", "what"), [(1, "an undo"), (30, "several undos")])
def test_undos_that_wait_for_a_second_person_are_one_alert_until_they_are_decided(desk, hook, wait, runs, what):
    projects.set_rules(desk.project, "admin", second_person=True)
    tasks = [desk.managed(f"order-{number}") for number in range(runs)]
    for task in tasks:
        task.do("charge", undo=UNDO)
        task.finish()
    wait(60 - desk.clock.now % 60)
    for task in tasks:
        task.approve()
    title = f"[shop] oncall asks a second person to confirm {what}"
    assert wait(0) + wait(6) + wait(1801) == [title, f"Still waiting: {title}"]
    link = hook.messages[0]["message"].splitlines()[-1]
    assert link.endswith("/p/shop/" if runs > 1 else "/runs/order-0/undo?scope=proposed")
    for task in tasks:
        single.decide(task.row, decisions.decline, "lead", "It was right")
    assert wait(0) + wait(6) == [f"Cleared: {title}"]


def test_a_rollback_that_waits_for_a_second_person_is_told_with_its_link(desk, hook, wait):
    projects.set_rules(desk.project, "admin", second_person=True)
    task = desk.managed()
    task.do("charge", undo=UNDO)
    task.finish()
    review = selection.review(desk.project, selection.Selection(tool="charge"))
    rollback = rollbacks.approve(desk.project, "oncall", "PRIVATE", review, review.plan.digest)
    assert wait(0) + wait(6) == ["[shop] oncall asks a second person to confirm a rollback"]
    assert hook.messages[0]["message"].endswith(f"/rollbacks/{rollback.id}")
    assert "PRIVATE" not in str(hook.messages)


def test_a_limit_that_refuses_many_calls_is_one_alert(desk, hook, wait):
    desk.gate("hourly", then="limit", max=0, per=60)
    heard = []
    for number in range(5):
        desk.observed().ask(f"s{number}")
        heard += wait(4)
    assert heard == ["[shop] The limit hourly is reached"]
    assert wait(400) + wait(6) == [f"Cleared: {heard[0]}"]
