"""Awkward values, and seeded damage to good input. `make fuzz` sets FUZZ_SCALE, and FUZZ_SEED gives other cases."""

import copy
import gzip
import json
import os

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
SEED = int(os.environ.get("FUZZ_SEED", "1"))

TEXTS = [
    *("", " ", "\0", "a\0b", "\ud800", "\udfff\ud800", "\n", "a\r\nb", "\u202e", "🙂", "İß", "%", "_", "\\", "'", '"'),
    *("/", "..", "/project", "*", ":", "=", "a=b", "a=\0", "a:b", ",", "1,2", "-", "1-2", "2-1", "{", "[]", "{'a': 1}"),
    *("0", "-1", "1", "1.5", "²", "٣", "1e999", "-1e999", "1e308", "1e-320", "nan", "inf", "true", "null"),
    *(str(2**31), str(2**63), str(-(2**63) - 1), "9" * 400, "9" * 4400, "x" * 201, "é" * 1000),
    *("0001-01-01", "0001-01-01T00:00:00+23:59", "9999-12-31", "9999-12-31T23:59:59-23:59", "2026-02-30", "1969-12-31"),
    *("2026-03-01T09:00:60Z", "http://[", "http://127.0.0.1:99999", "json://", "//", "WzFd:x"),
]
VALUES = [
    *TEXTS,
    *(None, True, False, 0, -1, 1, 0.5, 2**31, 2**63, 10**400, 1e308, -1e308, float("nan"), float("inf")),
    *([], {}, [[]], [None], [{}], ["\0"], {"\0": "\0"}, {"\ud800": "\ud800"}, {"type": []}, {"": {}}),
    json.loads("[" * 99 + "]" * 99),
    json.loads('{"a":' * 120 + "1" + "}" * 120),
]
BYTES = [
    b"\0",
    b"\xff",
    b"\xed\xa0\x80",
    b"\xef\xbb\xbf",
    b"\n",
    b"\r",
    b'"',
    b"\\",
    b",",
    b"]",
    b"[" * 2000,
    b"9" * 4400,
]


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def mutated(random, document):
    """A copy in which a few values are replaced, moved, repeated or left out."""
    document = copy.deepcopy(document)
    for _ in range(random.choice([1, 1, 2, 4])):
        if not (places := list(_places(document))):
            break
        holder, key = random.choice(places)
        choice = random.random()
        if choice < 0.7:
            holder[key] = copy.deepcopy(random.choice(VALUES))
        elif choice < 0.8:
            del holder[key]
        elif choice < 0.9 and isinstance(holder[key], str) and holder[key].startswith('{"'):
            holder[key] = _within(random, holder[key])
        else:
            other, name = random.choice(places)
            holder[key] = copy.deepcopy(other[name])
    return document


def _within(random, text):
    try:
        return json.dumps(mutated(random, json.loads(text)), separators=(",", ":"))
    except ValueError:
        return text


def damaged(random, data):
    """The bytes cut, spliced or flipped, perhaps after being gzipped or re-encoded."""
    if (choice := random.random()) < 0.15:
        data = gzip.compress(data, mtime=0)
    elif choice < 0.3:
        data = data.decode("latin-1").encode(random.choice(["utf-16", "utf-16-be", "utf-32"]))
    start = random.randrange(len(data) + 1)
    end = random.choice([start, start + 1, start + random.randrange(40), len(data)])
    return data[:start] + random.choice([b"", random.randbytes(1), random.choice(BYTES)]) + data[end:]


def spoiled(random, records):
    """A file of these records, with something wrong in its values or its bytes."""
    if random.random() < 0.8:
        records = mutated(random, records)
    data = "".join(f"{json.dumps(record)}\n" for record in records).encode()
    return damaged(random, data) if random.random() < 0.25 else data
