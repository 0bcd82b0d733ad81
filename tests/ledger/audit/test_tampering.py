"""Someone who owns the database drops its triggers and changes the record. An auditor holds an earlier seal."""

import json
from contextlib import closing

import pytest
from django.db import IntegrityError, OperationalError, connection, transaction

from ledger.audit import keyring, reading, scheduled_verify, seals
from ledger.audit.erase import erase_run
from ledger.audit.export import export
from ledger.audit.proof.seal_index import SealIndex
from ledger.audit.verify import verify
from ledger.core.errors import Invalid
from ledger.core.seals import sign
from ledger.models import Check, Event, Payload, Project, Run, Seal, packing
from tests.support import outsider, stored
from tests.support.desk import Clock, Desk
from tests.support.forgery import forged, named, rechained, sha256, verify_export, verify_ledger


@pytest.fixture
def shop(db, settings, tmp_path):
    """Two runs of five events. Beat has sealed them, so the auditor's seal finds nothing new."""
    settings.AFTERLOG_HOME = tmp_path
    desk = Desk(Project.objects.create(slug="shop"), Clock())
    for name in ("order", "other"):
        run = desk.managed(name)
        run.do("charge", args={"cents": 18400})
        run.do("mail", args={"to": "cus_81"})
    seals.seal(desk.project)
    desk.held = seals.seal(desk.project, whole=True).line
    sql("SET CONSTRAINTS ALL IMMEDIATE", only="postgresql")
    return desk


def sql(statement, only=None):
    if only in (None, connection.vendor):
        with connection.cursor() as cursor:
            cursor.execute(statement)


def drop_triggers(unpack=True):
    sql("DROP FUNCTION ledger_refuse CASCADE", only="postgresql")
    for table in ("event", "payload", "seal", "run"):
        for verb in ("update", "delete"):
            sql(f"DROP TRIGGER IF EXISTS ledger_{table}_no_{verb}", only="sqlite")
    if unpack:
        stored.unpack_all()


def order():
    return Run.objects.filter(name="order")


def event(seq, model=Event):
    return model.objects.filter(run=order().get().pk, seq=seq)


def renumber(*moves):
    for old, new in moves:
        for model in (Event, Payload):
            sql(f"UPDATE {model._meta.db_table} SET seq = {new} WHERE run_id = {order().get().pk} AND seq = {old}")


def remove(*seqs):
    for seq in seqs:
        event(seq).delete()
        event(seq, Payload).delete()


def edit_record():
    event(3).update(record=event(3).get().record.replace("committed", "failed"))


def edit_record_and_its_hash():
    edit_record()
    event(3).update(hash=sha256(event(3).get().record))


def edit_last_record_and_every_trace():
    text = event(5).get().record.replace("committed", "failed")
    event(5).update(record=text, hash=sha256(text), setback=True)
    order().update(head=sha256(text))


def edit_payload():
    event(2, Payload).update(text=event(2, Payload).get().text.replace("18400", "184"))


def insert_event():
    renumber((5, 6), (4, 5))
    made = event(3).get()
    made.seq, made.record = 4, forged(made.record, seq=4, prev=made.hash, payload=sha256("{}"))
    made.hash = sha256(made.record)
    made.save(force_insert=True)
    Payload.objects.create(run_id=made.run_id, seq=4, text="{}")


def cut_tail():
    remove(4, 5)
    order().update(seq=3, head=event(3).get().hash)


def delete_run():
    remove(1, 2, 3, 4, 5)
    sql("DELETE FROM ledger_run WHERE name = 'order'")


def move_run():
    elsewhere = Project.objects.create(slug="elsewhere")
    Event.objects.filter(run=order().get()).update(project=elsewhere)
    order().update(project=elsewhere)
    assert named(verify_ledger("elsewhere")) == {"order": 1}


def rewrite_chain():
    edit_payload()
    event(2).update(record=forged(event(2).get().record, payload=sha256(event(2, Payload).get().text)))
    for seq, text in enumerate(rechained([event(seq).get().record for seq in range(1, 6)]), 1):
        event(seq).update(record=text, hash=sha256(text))
        order().update(head=sha256(text))


# Each with the `seq` that must be named, and whether it shows with no seal at all.
TAMPERINGS = {
    "an edited record": (edit_record, 3, True),
    "an edited record with a fresh hash": (edit_record_and_its_hash, 3, True),
    "an edited last record": (edit_last_record_and_every_trace, 5, False),
    "an edited payload": (edit_payload, 2, True),
    "a vanished payload": (lambda: event(2, Payload).delete(), 2, True),
    "another actor in the row": (lambda: event(4).update(actor="oncall"), 4, True),
    "a removed event": (lambda: remove(3), 3, True),
    "a removed event and no gap": (lambda: (remove(3), renumber((4, 3), (5, 4))), 3, True),
    "a removed last event": (lambda: remove(5), 5, True),
    "an inserted event": (insert_event, 5, True),  # The first that is out of its place.
    "reordered events": (lambda: renumber((2, 9), (3, 2), (9, 3)), 2, True),
    "a cut-off tail": (cut_tail, 4, False),
    "a deleted run": (delete_run, 1, False),
    "a run moved to another project": (move_run, 1, False),
    "a chain rewritten with fresh hashes": (rewrite_chain, 5, False),
}


@pytest.mark.parametrize("name", TAMPERINGS)
def test_tampering_is_named_by_run_and_seq(shop, name):
    tamper, seq, shows_unsealed = TAMPERINGS[name]
    shop.managed("later").do("charge")
    assert verify_ledger("shop", shop.held).problems == []
    drop_triggers()
    tamper()
    assert named(verify_ledger("shop")) == {"order": seq}, "by the ledger's own seals"

    sql("DELETE FROM ledger_seal")
    alone = verify_ledger("shop")
    assert named(alone) == ({"order": seq} if shows_unsealed else {})
    assert "cannot rule out" in alone.caveats[0]
    assert named(verify_ledger("shop", shop.held)) == {"order": seq}

    Run.objects.update(unsealed=True)
    seals.seal(shop.project)  # They have the key too.
    assert named(verify_ledger("shop", shop.held)) == {"order": seq}


def test_an_erasure_excuses_only_the_payloads_before_it_in_its_own_run(shop):
    erase_run(order().get(), "oncall", "Asked to")
    shop.send({"type": "usage", "run": "order", "attempt": 1, "usage": {"tokens": 1}})
    found = verify_ledger("shop", shop.held)
    assert (found.problems, found.erased) == ([], 5)
    Payload.objects.filter(seq__in=[1, 7]).delete()
    assert named(verify_ledger("shop", shop.held)) == {"order": 7, "other": 1}


def test_a_deleted_project_is_missed_by_its_seal(shop):
    drop_triggers()
    Project.objects.update(slug="renamed")
    assert named(verify_ledger("shop", shop.held)) == {"order": 1, "other": 1}


def test_a_seal_that_lists_little_vouches_for_the_seals_before_it(shop):
    shop.managed("later")
    held = seals.seal(shop.project).line
    assert ("order" in held, verify_ledger("shop", held).caveats) == (False, [])
    drop_triggers()
    delete_run()
    Seal.objects.filter(number__lt=3).delete()
    assert verify_ledger("shop", held).problems == ["Seal 1 is missing, up to seal 2."]


def test_seals_made_again_with_a_strangers_key_fail_on_the_server_and_are_not_built_upon(shop, settings):
    drop_triggers()
    sql("DELETE FROM ledger_seal")
    settings.AFTERLOG_SEAL_KEYS = ["ab" * 32]
    seals.seal(shop.project, whole=True)
    settings.AFTERLOG_SEAL_KEYS = []
    assert "not this server's key" in verify_ledger("shop").problems[0]
    with pytest.raises(keyring.CannotSeal, match="does not have"):
        seals.seal(shop.project)


def repack(seq, model, column, change):
    (text,) = event(seq, model).values_list(packing.Whole(column), flat=True)
    event(seq, model).update(**{column: "", "packed": packing.pack(change(text))})


def flip_a_bit(model):
    packed = bytearray(event(3, model).get().packed)
    packed[len(packed) // 2] ^= 1
    event(3, model).update(packed=bytes(packed))


PACKED = {
    "an edited record": (lambda: repack(3, Event, "record", lambda text: text.replace('"try":1', '"try":2')), 3),
    "an edited last record": (lambda: repack(5, Event, "record", lambda text: text.replace('"try":1', '"try":2')), 5),
    "an edited payload": (lambda: repack(2, Payload, "text", lambda text: text.replace("18400", "184")), 2),
    "a damaged record": (lambda: flip_a_bit(Event), 3),
    "a damaged payload": (lambda: flip_a_bit(Payload), 3),
    "text beside the frame": (lambda: event(3).update(record='{"for_agent":true}'), 3),
    "no frame": (lambda: event(3).update(packed=None), 3),
    "a milestone hidden from searches": (lambda: repack(1, Event, "record", str), 1),
}


@pytest.mark.parametrize("name", PACKED)
def test_tampering_with_a_compressed_row_is_named(shop, name):
    tamper, seq = PACKED[name]
    assert event(3).get().record == event(3, Payload).get().text == ""
    drop_triggers(unpack=False)
    tamper()
    assert named(verify_ledger("shop", shop.held)) == {"order": seq}
    if name != "a milestone hidden from searches":  # An export has only the text, which is right.
        assert outsider.verify("".join(export(shop.project, "oncall")), [shop.held]) == (False, {"order": seq})


def test_the_database_refuses_to_change_the_record(shop):
    refused = ["UPDATE ledger_event SET actor = 'other'", "UPDATE ledger_payload SET text = '{}'"]
    refused += [
        "UPDATE ledger_seal SET text = '{}'",
        *(f"DELETE FROM ledger_{table}" for table in ("event", "seal", "run")),
    ]
    if connection.vendor == "postgresql":
        refused += [f"TRUNCATE ledger_{table} CASCADE" for table in ("event", "payload", "seal", "run")]
    else:
        refused += [f"REPLACE INTO ledger_{table} SELECT * FROM ledger_{table}" for table in ("event", "seal")]
    for statement in refused:
        with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
            sql(statement)


def checked(project):
    Check.objects.update_or_create(project=project, defaults={"pending": True})
    scheduled_verify.carry_out(project.pk)
    return scheduled_verify.latest(project).problems


ORDER = "run_id = (SELECT id FROM ledger_run WHERE name = 'order')"


@pytest.mark.sqlite_only  # Only SQLite's columns take any type.
@pytest.mark.parametrize("value", ["CAST({} AS BLOB)", "CAST(x'ff' AS TEXT)"], ids=["blob", "undecodable"])
@pytest.mark.parametrize(
    ("column", "where", "problem", "exported"),
    [
        ("payload.text", f"{ORDER} AND seq = 2", "Run order, seq 2: Its payload was changed", {"order": 2}),
        ("event.record", f"{ORDER} AND seq = 2", "Run order, seq 2: Its record was changed", {"order": 2}),
        ("event.hash", f"{ORDER} AND seq = 2", "Run order, seq 2: Its record was changed", {"order": 2}),
        ("event.seq", f"{ORDER} AND seq = 5", "Run order, seq 5: The event in its place", {"order": 5}),
        ("run.name", "name = 'order'", "Run order, seq 1: It is missing", None),
        ("run.head", "name = 'order'", "Run order, seq 5: The run's own row gives another hash", {}),
        ("run.seq", "name = 'order'", "The row of run order has a seq that is not", {}),
        ("seal.text", "number = 2", "Seal 2 does not match its hash", {}),
        ("seal.signature", "number = 2", "Seal 2 was not signed", {}),
        ("seal.key", "number = 2", "Seal 2 has a row whose columns differ", {}),
        ("seal.number", "number = 2", "has a row whose columns differ", {}),
    ],
)
def test_a_value_of_the_wrong_type_is_named_and_exported(shop, column, where, problem, exported, value):
    drop_triggers()
    Run.objects.update(unsealed=True)
    table, name = column.split(".")
    sql(f"UPDATE ledger_{table} SET {name} = {value.format(name)} WHERE {where}")
    assert problem in " ".join(checked(shop.project))
    text = "".join(export(shop.project, "oncall"))
    found = named(verify_export(text))
    assert found["order"] == 1 if exported is None else found == outsider.verify(text, [])[1] == exported


@pytest.mark.sqlite_only
def test_a_page_of_events_may_end_in_the_greatest_seq(shop, monkeypatch):
    monkeypatch.setattr(reading, "_EVENTS", 5)
    drop_triggers()
    sql(f"DELETE FROM ledger_event WHERE {ORDER} AND seq > 5")
    sql(f"UPDATE ledger_event SET seq = {2**63 - 1} WHERE {ORDER} AND seq = 5")
    assert [one.seq for one in reading.events(shop.project.pk, order().get().pk)] == [1, 2, 3, 4, 2**63 - 1]


def test_a_check_that_cannot_finish_is_a_fault_unless_the_database_is_away(shop, monkeypatch):
    def fail(*_):
        raise error

    assert checked(shop.project) == []
    monkeypatch.setattr(scheduled_verify, "verify", fail)
    error = KeyError("cus_81")
    (problem,) = checked(shop.project)
    assert problem.startswith("The verification could not finish (KeyError).")
    error = OperationalError("The database is away.")
    with pytest.raises(OperationalError):
        checked(shop.project)
    assert scheduled_verify.latest(shop.project).pending


def test_a_rotation_during_a_check_does_not_fail_it(shop):
    with closing(SealIndex()) as seal_index:
        assert verify("shop", seal_index, lambda: Seal.objects.count() > 2 or seals.rotate("oncall")).problems == []
    assert Seal.objects.count() == 3


def test_a_strangers_seal_is_not_built_upon_whatever_key_its_row_names(shop, settings):
    own = seals.latest(shop.project).key
    settings.AFTERLOG_SEAL_KEYS = ["ab" * 32]
    seals.seal(shop.project, key_lost=True)
    settings.AFTERLOG_SEAL_KEYS = []
    drop_triggers()
    Seal.objects.update(key=own)
    with pytest.raises(keyring.CannotSeal, match="does not have"):
        seals.seal(shop.project, whole=True)


def test_a_damaged_seal_is_built_upon_only_when_someone_says_so(shop):
    drop_triggers()
    Seal.objects.filter(number=2).update(hash="0" * 64)
    assert seals.status(shop.project).problem.startswith("Seal 2 does not match its hash")
    with pytest.raises(keyring.CannotSeal, match="not built upon"):
        seals.seal(shop.project, whole=True)
    seals.rotate("oncall", key_lost=True)
    said = seals.latest(shop.project).signed.open()
    assert (said.number, said.prev, said.handed_over_by) == (3, json.loads(shop.held)["hash"], None)


def test_a_held_seal_of_an_unprintable_project_is_refused(shop):
    signed = sign(("\ud800", 1, ""), 1.0, [], keyring.read()[0], None, whole=True)
    with pytest.raises(Invalid, match="printable"):
        verify_ledger("shop", json.dumps(signed.document()))
