"""Keyset paging: a cursor holds the last row's place in the order, so rows that arrive meanwhile shift nothing."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from django.core import signing
from django.db.models import Model, Q, QuerySet
from django.http import HttpResponse
from ninja import Field, Schema

from ledger.core.errors import Invalid
from ledger.web.answers import answer

Row = TypeVar("Row", bound=Model)


class Window(Schema):
    limit: int = Field(100, ge=1, le=1000)
    cursor: str = Field("", description="The `next` of the page before.")


def page(
    rows: QuerySet[Row], order: Sequence[str], window: Window, render: Callable[[QuerySet[Row]], Sequence[object]]
) -> HttpResponse:
    """One page of `rows`. The columns in `order`, as `order_by` takes them, must together be unique."""
    signer = signing.Signer(salt=f"cursor {rows.model.__name__} {' '.join(order)}")
    rows = rows.order_by(*order)
    if window.cursor:
        try:
            rows = rows.filter(_after(order, signer.unsign_object(window.cursor)))
        except signing.BadSignature as error:
            raise Invalid("bad_cursor", "`cursor` is not from this list. Pass its `next` unchanged.") from error
    places = list(rows.values_list(*(column.lstrip("-") for column in order))[: window.limit + 1])
    if not places:
        return answer({"items": [], "next": None})
    first, last = places[0], places[: window.limit][-1]
    # Bounded by place and not by count: a row that arrives between the two queries must not push one off the page.
    backwards = [column[1:] if column.startswith("-") else f"-{column}" for column in order]
    items = render(rows.exclude(_after(backwards, first)).exclude(_after(order, last)))
    return answer({"items": items, "next": signer.sign_object(last) if len(places) > window.limit else None})


def _after(order: Sequence[str], place: Sequence[Any]) -> Q:
    condition = Q()
    tied: dict[str, Any] = {}
    for column, value in zip(order, place, strict=True):
        name = column.lstrip("-")
        condition |= Q(**tied, **{f"{name}__{'lt' if column.startswith('-') else 'gt'}": value})
        tied[name] = value
    return condition
