"""What it takes to forge a record, and to read what `verify` made of it."""

import hashlib
import json
import re
from contextlib import closing

from ledger.audit.proof import exports
from ledger.audit.proof.seal_index import SealIndex
from ledger.audit.proof.verifier import hold
from ledger.audit.verify import verify
from ledger.core.seals import Signed


def sha256(text):
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def forged(record, **fields):
    return json.dumps(json.loads(record) | fields, separators=(",", ":"))


def rechained(records):
    """The records, with each one's `seq` and `prev` made to fit its place."""
    prev = ""
    for seq, record in enumerate(records, 1):
        text = forged(record, seq=seq, prev=prev)
        prev = sha256(text)
        yield text


def _witness(held):
    seal_index = SealIndex()
    for line in held:
        hold(seal_index, Signed.of(json.loads(line)), "hand")
    return closing(seal_index)


def verify_ledger(project, *held):
    with _witness(held) as seal_index:
        return verify(project, seal_index)


def verify_export(text, *held):
    with _witness(held) as seal_index:
        return exports.verify(enumerate(map(json.loads, text.splitlines()), 1), seal_index)


def named(verdict):
    """Each bad run's first `seq`."""
    found = (re.match(r"Run (.*?), seq (\d+): ", sentence).groups() for sentence in reversed(verdict.bad_runs))
    return {run: int(seq) for run, seq in found}
