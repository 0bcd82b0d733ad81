"""The stored record, as docs/reference/format.md describes it."""

import hashlib
import hmac
import json
from pathlib import Path

import pytest

from ledger.core.json_text import dumps, fingerprint, quick_dumps
from ledger.jsonio.files import zstd
from ledger.models import Event, Payload
from tests.support.forgery import sha256

DICTIONARY = (Path(__file__).parents[3] / "ledger/models/dictionary.zstd").read_bytes()


def text_of(plain, packed):
    return plain or zstd.decompress(packed, zstd.ZstdDict(DICTIONARY)).decode()


def test_the_dictionary_never_changes():
    assert hashlib.sha256(DICTIONARY).hexdigest() == "01780bf7595e1846ab47ffc802c17692b87171b0a25c2465e0ab1ec4ac7a7b4f"


def test_only_the_rows_of_intents_and_receipts_are_compressed_and_no_long_or_labelled_payload(run):
    run.do("short", args="x" * 60_000)
    run.do("long", args="x" * 70_000)
    run.do("labelled", labels={"customer": 1})
    run.finish()
    compressed = [list(model.objects.exclude(packed=None).values_list("seq", flat=True)) for model in (Event, Payload)]
    assert [sorted(seqs) for seqs in compressed] == [[2, 3, 4, 5, 6, 7], [2, 3, 5, 7]]


@pytest.mark.parametrize("value", ["é", "\ud800", '\0\x7f"\\', 2**200, -(2**64), 1e16, 1e-7, 1.0, {"🙂": [None, True]}])
def test_the_quick_encoder_writes_ascii_and_loses_nothing(value):
    assert quick_dumps([value]).isascii()
    assert dumps(json.loads(quick_dumps([value]))) == dumps([value])


@pytest.mark.parametrize("length", [0, 32, 64, 65])
def test_a_fingerprint_is_an_hmac_with_a_key_of_any_length(length):
    assert fingerprint(b"k" * length, "key", 7) == hmac.digest(b"k" * length, b"key:7", "sha256")[:16].hex()


def test_each_record_is_bound_to_its_run_its_payload_and_the_one_before(run):
    run.do("charge", args={"note": "é"})
    previous = ""
    for seq, event in enumerate(Event.objects.order_by("seq"), 1):
        record = json.loads(text := text_of(event.record, event.packed))
        assert [record[name] for name in ("v", "project", "run", "seq", "prev")] == [1, "shop", "order", seq, previous]
        assert record["payload"] == sha256(text_of(*Payload.objects.values_list("text", "packed").get(seq=seq)))
        assert event.hash == (sha256(text) if event.record else "")
        previous = sha256(text)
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
