import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict
from uuid import UUID

import pytest
from pydantic import BaseModel

from afterlog_client.calls.annotations import from_json
from afterlog_client.calls.values import to_json


class Colour(Enum):
    RED = "red"


class Point(NamedTuple):
    x: int
    day: date


class Row(TypedDict):
    price: Decimal


class Model(BaseModel):
    at: datetime


@dataclass
class Parcel:
    colour: Colour
    points: list[Point]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (Parcel(Colour.RED, [Point(1, date(2026, 1, 2))]), Parcel | None),
        (None, Parcel | None),
        ("text", Parcel | str),
        (Model(at=datetime(2026, 1, 2, tzinfo=UTC)), Model),
        ({"price": Decimal("1.10")}, Row),
        ({1: {UUID(int=5)}}, dict[int, set[UUID]]),
        ((b"\x00\xff", Path("/a"), timedelta(seconds=3)), tuple[bytes, Path, timedelta]),
        ((1, 2, 3), tuple[int, ...]),
        ("a", Literal["a"]),
    ],
)
def test_a_value_comes_back_as_its_annotated_type(value, kind):
    rebuilt = from_json(json.loads(json.dumps(to_json(value))), kind)
    assert (rebuilt, type(rebuilt)) == (value, type(value))


def test_a_value_that_contains_itself_is_described_and_does_not_raise():
    loop = []
    loop.append(loop)
    assert to_json(loop) == "<list with no JSON form>"
