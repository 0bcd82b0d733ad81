"""Records and payloads as text, so that a search finds what is in a compressed one."""

from contextlib import suppress

from ledger.core.json_text import sha256
from ledger.db.sql import query
from ledger.models import Event, Payload, packing

COUNTED = ("ledger_step", "ledger_event", "ledger_payload", "ledger_pointer")


def payloads(**chosen):
    return list(
        Payload.objects.filter(**chosen).order_by("run_id", "seq").values_list(packing.Whole("text"), flat=True)
    )


def payloads_with(text):
    return [row for row in Payload.objects.all() if text in packing.whole(row.text, row.packed)]


def unpack_all():
    """As the first release stored them. The triggers must have been dropped."""
    for row in Event.objects.exclude(packed=None):
        text = packing.whole("", row.packed)
        Event.objects.filter(pk=row.pk).update(record=text, hash=sha256(text), packed=None)
    for row in Payload.objects.exclude(packed=None):
        Payload.objects.filter(pk=row.pk).update(text=packing.whole("", row.packed), packed=None)


def readable(data):
    """These bytes, and then the text of each frame that is whole in them."""
    found, start = [data], 0
    while start := data.find(b"\x28\xb5\x2f\xfd", start) + 1:
        with suppress(packing.zstd.ZstdError):
            found.append(packing.zstd.ZstdDecompressor(packing.DICTIONARY).decompress(data[start - 1 : start + 70_000]))
    return b"".join(found)


def rows_read():
    """On PostgreSQL, in the test's transaction."""
    counts = "SELECT SUM(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables"
    return query(f"{counts} WHERE relname IN {COUNTED}")[0][0]
