"""The stored record, as docs/reference/format.md describes it."""

import hmac
import json

from ledger.models import Event, Payload
from tests.support.forgery import sha256


def test_each_record_is_bound_to_its_run_its_payload_and_the_one_before(run):
    run.do("charge", args={"note": "é"})
    previous = ""
    for seq, event in enumerate(Event.objects.order_by("seq"), 1):
        record = json.loads(event.record)
        assert [record[name] for name in ("v", "project", "run", "seq", "prev")] == [1, "shop", "order", seq, previous]
        assert record["payload"] == sha256(Payload.objects.get(seq=seq).text)
        assert event.hash == sha256(event.record)
        previous = event.hash
    assert (run.row.seq, run.row.head) == (3, previous)


def test_a_record_holds_no_text_that_may_have_to_be_erased(desk):
    text = "PRIVATE"
    run = desk.managed(title=text, labels={text: text}, policy=text, turn=text)
    run.do("charge", args=text, result=text, key=text, resource=text, title=text, expect={"const": 1})
    run.send("conflict", cause=text)
    run.finish("failed", reason=text)
    run.repair("charge", "applied", result=text)
    assert text not in json.dumps(run.records)


def test_a_fingerprint_is_keyed_by_the_projects_secret(desk, run):
    run.ask("charge", args={"b": 1.0, "a": "é"})
    digest = hmac.digest(bytes.fromhex(desk.project.secret), rb'match:{"a":"\u00e9","b":1}', "sha256")
    assert run.records[-1]["changes"]["steps"]["charge"]["match"] == digest[:16].hex()
