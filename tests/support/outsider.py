"""A verifier written from docs/reference/format.md alone. It must import nothing of Afterlog.

The numbered rules are those of the page's section "Verifying an export".
"""

import hashlib
import json
import re
from itertools import groupby

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def verify(export: str, held: list[str]) -> tuple[bool, dict]:
    """Return whether the export is intact, and {run: seq} for the first fault of each faulty run.

    A fault of the shape or of a seal belongs to no run, so the answer can be (False, {}).
    """
    lines = [parse(line) for line in export.split("\n") if line.strip(" \t\r")]
    if not lines or not is_heading(lines[0]):
        return False, {}
    project, only = lines[0]["project"], lines[0]["run"]
    events = [line for line in lines if line.get("kind") == "event" and isinstance(line.get("run"), str)]
    carried = [read_seal(line) for line in lines if line.get("kind") == "seal"]
    given = [read_seal(parse(text)) for text in held]
    kept = [seal for seal in given if seal is None or seal["project"] == project]
    seals = {seal["hash"]: seal for seal in carried + kept if seal and seal["project"] == project}

    runs, heads = {}, {}
    for event in events:
        runs.setdefault(event["run"], []).append(event)
    for seal in seals.values():
        for head in seal["heads"]:
            if only in (None, head["run"]):
                heads.setdefault(head["run"], []).append(head)
    faults = {}
    for run in runs | heads:
        own = runs.get(run, [])
        found = [*run_faults(own, project), *head_faults(own, heads.get(run, []))]
        if found:
            faults[run] = min(found)

    intact = (
        all(seal and seal["project"] == project for seal in carried + kept)
        and bool(kept or not given)
        and shape_holds(lines, carried, events, only)
        and chain_holds(seals.values(), {seal["hash"] for seal in carried}, only)
        and not faults
    )
    return intact, faults


def parse(text):
    """The JSON object in the text, or an empty one, which passes no check."""
    try:
        value = json.loads(text)
    except (TypeError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def is_int(value):
    return type(value) in (int, float) and value % 1 == 0  # A JSON tool may write 1 as 1.0, but true is not 1.


def equals(value, number):
    return is_int(value) and value == number


def hashes_to(text, digest):
    return isinstance(text, str) and text.isascii() and hashlib.sha256(text.encode()).hexdigest() == digest


def signed(text, signature, key):
    if not all(isinstance(value, str) and re.fullmatch("[0-9a-fA-F]+", value) for value in (signature, key)):
        return False
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(bytes.fromhex(signature), text.encode())
    except (InvalidSignature, ValueError):
        return False
    return True


def is_heading(line):
    return (
        line.get("kind") == "export"
        and equals(line.get("v"), 1)
        and isinstance(line.get("project"), str)
        and line.keys() >= {"run", "exported_at"}
        and isinstance(line["run"], str | None)
    )


def is_head(head):
    return (
        isinstance(head, dict)
        and isinstance(head.get("run"), str)
        and is_int(head.get("seq"))
        and head["seq"] >= 1
        and isinstance(head.get("hash"), str)
    )


def shape_holds(lines, carried, events, only):
    """Rule 1."""
    kinds = ["export"] + ["seal"] * len(carried) + ["event"] * len(events) + ["end"]
    numbers = [seal["number"] for seal in carried]
    runs = [run for run, _ in groupby(event["run"] for event in events)]
    if only is not None:
        listed = all(any(head["run"] == only for head in seal["heads"]) for seal in carried)
        if not listed or set(runs) - {only}:
            return False
    return (
        [line.get("kind") for line in lines] == kinds
        and bool(events)
        and equals(lines[-1].get("events"), len(events))
        and numbers == sorted(numbers)
        and len(runs) == len(set(runs))
    )


def read_seal(line):
    """Rule 2, but for the project: the seal's statement with its hash, or None if the seal is bad."""
    text = line.get("text")
    if line.get("kind") != "seal" or not hashes_to(text, line.get("hash")):
        return None
    seal = parse(text)
    good = (
        seal.keys() >= {"v", "project", "number", "prev", "sealed_at", "key", "handed_over_by", "heads", "whole"}
        and equals(seal["v"], 1)
        and isinstance(seal["project"], str)
        and seal["project"].isprintable()
        and is_int(seal["number"])
        and seal["number"] >= 1
        and isinstance(seal["whole"], bool)
        and isinstance(seal["heads"], list)
        and all(is_head(head) for head in seal["heads"])
        and signed(text, line.get("signature"), seal["key"])
        and (seal["handed_over_by"] is None or signed(text, line.get("handover"), seal["handed_over_by"]))
    )
    return seal | {"hash": line["hash"]} if good else None


def chain_holds(seals, carried_hashes, only):
    """Rule 3."""
    last = {"number": 0, "hash": "", "key": None}
    for seal in sorted(seals, key=lambda seal: seal["number"]):
        if seal["number"] == last["number"]:
            return False
        if int(seal["number"]) == int(last["number"]) + 1:
            if seal["prev"] != last["hash"] or seal["handed_over_by"] not in (None, last["key"]):
                return False
        elif only is None and not (seal["whole"] and seal["hash"] not in carried_hashes):
            return False
        last = seal
    return True


def run_faults(events, project):
    """Rules 4 and 5: for each faulty line, the seq that names the first check it fails, in the page's order."""
    records = [parse(event.get("record")) for event in events]
    erased = max((seq for seq, record in enumerate(records, 1) if record.get("type") == "erasure"), default=0)
    prev = ""
    for seq, (event, record) in enumerate(zip(events, records, strict=True), 1):
        claimed = event.get("seq")
        if not equals(claimed, seq):
            yield min(seq, int(claimed)) if is_int(claimed) else seq
            return  # The lines after this one have no sure place.
        if not (
            hashes_to(event.get("record"), event.get("hash"))
            and equals(record.get("v"), 1)
            and record.get("project") == project
            and record.get("run") == event["run"]
            and equals(record.get("seq"), seq)
        ):
            yield seq
        elif record.get("prev") != prev:
            yield max(seq - 1, 1)
        elif not payload_holds(event, record, excused=seq < erased):
            yield seq
        prev = event.get("hash")


def payload_holds(event, record, excused):
    if "payload" not in event:
        return False
    if event["payload"] is None:
        return excused or record.get("payload") is None
    return hashes_to(event["payload"], record.get("payload"))


def head_faults(events, heads):
    """Rule 6."""
    hashes = {event["seq"]: event.get("hash") for event in events if is_int(event.get("seq"))}
    missing = next(seq for seq in range(1, len(hashes) + 2) if seq not in hashes)
    for head in heads:
        if head["seq"] not in hashes:
            yield missing
        elif hashes[head["seq"]] != head["hash"]:
            yield int(head["seq"])
