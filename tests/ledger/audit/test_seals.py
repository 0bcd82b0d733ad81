import json
import stat

import pytest

from ledger import tasks
from ledger.audit import keyring, scheduled_verify, seal_copies, seals
from ledger.audit.export import export
from ledger.models import Check, Payload, Seal
from tests.support.forgery import verify_ledger
from tests.support.receivers import Hook


@pytest.fixture(autouse=True)
def own_home(settings, tmp_path):
    settings.AFTERLOG_HOME = tmp_path


def said(seal):
    return json.loads(seal.text)


def heads(seal):
    return {head["run"]: head["seq"] for head in said(seal)["heads"]}


def test_a_seal_lists_the_runs_that_changed_and_follows_the_one_before(desk, run):
    desk.managed("other")
    first = seals.seal(desk.project)
    assert seals.seal(desk.project) == first
    run.do("charge")
    assert seals.status(desk.project).unsealed == 1
    second, whole = seals.seal(desk.project), seals.seal(desk.project, whole=True)
    assert [heads(one) for one in (first, second, whole)] == [
        {"order": 1, "other": 1},
        {"order": 3},
        {"order": 3, "other": 1},
    ]
    assert [(said(one)["prev"], said(one)["whole"]) for one in (second, whole)] == [
        (first.hash, False),
        (second.hash, True),
    ]


def test_an_event_that_lands_while_a_seal_is_made_is_in_the_next(desk, run, monkeypatch):
    sign = seals.sign
    with monkeypatch.context() as patch:
        patch.setattr(seals, "sign", lambda *given, **named: run.ask("late") and sign(*given, **named))
        assert heads(seals.seal(desk.project)) == {"order": 1}
    assert heads(seals.seal(desk.project)) == {"order": 2}


def test_more_runs_than_fit_take_several_seals(desk, monkeypatch):
    monkeypatch.setattr(seals, "MOST_HEADS", 2)
    for number in range(5):
        desk.managed(f"run-{number}")
    last = seals.seal(desk.project, whole=True)
    assert (last.number, said(last)["whole"], heads(last)) == (3, False, {"run-3": 1, "run-4": 1})
    found = verify_ledger("shop", last.line)
    assert (found.problems, found.caveats) == ([], [])


def test_the_old_key_hands_over_to_the_new_and_is_deleted(desk, run, tmp_path):
    first = seals.seal(desk.project)
    old = (tmp_path / "seal-keys").read_text()
    new = seals.rotate("oncall")
    last = seals.latest(desk.project)
    assert (last.key, said(last)["handed_over_by"], heads(last)) == (new, first.key, {"/project": 1})
    assert old not in (tmp_path / "seal-keys").read_text()
    assert stat.S_IMODE((tmp_path / "seal-keys").stat().st_mode) == 0o600
    found = verify_ledger("shop", last.line)
    assert (found.problems, found.caveats) == ([], [])


def test_keys_in_the_environment_hand_over_too_and_touch_no_file(desk, run, settings, tmp_path):
    settings.AFTERLOG_SEAL_KEYS = ["01" * 32]
    first = seals.seal(desk.project)
    settings.AFTERLOG_SEAL_KEYS = ["02" * 32, "01" * 32]
    seals.rotate("oncall")
    settings.AFTERLOG_SEAL_KEYS = ["02" * 32]
    assert said(seals.seal(desk.project))["handed_over_by"] == first.key
    assert list(tmp_path.iterdir()) == []
    settings.AFTERLOG_SEAL_KEYS = ["secret"]
    assert "64 hex digits" in seals.status(desk.project).problem


def test_a_lost_key_stops_seals_but_not_exports_until_someone_says_so(desk, run, tmp_path):
    held = seals.seal(desk.project).line
    (tmp_path / "seal-keys").unlink()
    assert "--key-lost" in seals.status(desk.project).problem
    assert '"kind":"end"' in list(export(desk.project, "oncall"))[-1]
    with pytest.raises(keyring.CannotSeal):
        seals.rotate("oncall")
    seals.rotate("oncall", key_lost=True)
    found = verify_ledger("shop", held)
    assert found.problems == []
    assert "key changed at seal 2" in found.caveats[0]


def test_copies_go_out_in_order_and_a_failure_is_tried_again(desk, run, settings, tmp_path):
    made = [seals.seal(desk.project, whole=True) for _ in range(3)]
    with Hook() as hook:
        settings.AFTERLOG_SEAL_URL, settings.AFTERLOG_SEAL_FOLDER = hook.url, tmp_path / "mount" / "seals"
        hook.statuses = [200, 503]
        seal_copies.send_all()
        folder, webhook = seals.status(desk.project).copies
        assert (folder.number, "No such file" in folder.error) == (0, True)
        assert (webhook.number, webhook.error) == (1, "It answered 503.")
        (tmp_path / "mount").mkdir()
        seal_copies.send_all()
        seal_copies.send_all()
    assert [message["data"]["text"] for message in hook.messages] == [seal.text for seal in made]
    kept = sorted(settings.AFTERLOG_SEAL_FOLDER.glob("shop/*"))
    assert [path.read_text().strip() for path in kept] == [seal.line for seal in made]
    assert [(copy.number, copy.error) for copy in seals.status(desk.project).copies] == [(3, "")] * 2


def test_the_daily_check_compares_the_ledger_with_the_folder(desk, run, settings, tmp_path):
    settings.AFTERLOG_SEAL_FOLDER = tmp_path / "seals"
    tasks.seal()
    tasks.check(str(desk.project.pk))
    done = scheduled_verify.latest(desk.project)
    assert (done.pending, done.events, done.problems, done.caveats, Seal.objects.count()) == (False, 1, [], [], 1)
    tasks.seal()
    assert not scheduled_verify.latest(desk.project).pending

    saved = Payload.objects.get()
    Payload.objects.all().delete()
    Check.objects.update(checked_at=done.checked_at - scheduled_verify.EVERY_SECONDS)
    tasks.seal()
    tasks.check(str(desk.project.pk))
    assert scheduled_verify.latest(desk.project).problems[0].startswith("Run order, seq 1: Its payload is gone")
    saved.save(force_insert=True)
