"""Keyset paging: a cursor holds the last row's place in the order, so rows that arrive meanwhile shift nothing."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Generic, TypeVar

from django.core import signing
from django.db.models import Expression, Model, Q, QuerySet, Value
from django.http import HttpResponse
from ninja import Field, Schema
from pydantic import SkipValidation

from ledger.core.errors import Invalid
from ledger.core.protocol.answers import Document
from ledger.db.snapshot import snapshot
from ledger.reads.queries import after
from ledger.web.responses import answer

Row = TypeVar("Row", bound=Model)
Item = TypeVar("Item")
MOST_WEIGHT = 8 << 20  # Characters of payload in a page that is weighed.


class Page(Document, Generic[Item]):
    items: SkipValidation[list[Item]]
    next: str | None = Field(default=None, description="The `cursor` of the next page, if there is one.")


class Window(Schema):
    limit: int = Field(100, ge=1, le=1000)
    cursor: str = Field("", description="The `next` of the page before.")


@snapshot()  # Or a page could show a row as a write left it, and lack the row which that write added.
def page(
    rows: QuerySet[Row],
    order: Sequence[str],
    window: Window,
    render: Callable[[QuerySet[Row]], Sequence[object]],
    weight: Expression | None = None,
) -> HttpResponse:
    """One page of `rows`. The columns in `order`, as `order_by` takes them, must together be unique.

    With `weight`, each row's size, a page of large rows ends before its limit.
    """
    signer = signing.Signer(salt=f"cursor {rows.model.__name__} {' '.join(order)}")
    rows = rows.order_by(*order)
    if window.cursor:
        try:
            place = signer.unsign_object(window.cursor)
        except signing.BadSignature as error:
            raise Invalid("bad_cursor", "`cursor` is not from this list. Pass its `next` unchanged.") from error
        rows = rows.filter(_from(order[0], place[0]), after(order, place))
    found = list(rows.values_list(*(column.lstrip("-") for column in order), weight or Value(0))[: window.limit + 1])
    if not found:
        return answer(Page(items=[]))
    fitting = sum(total <= MOST_WEIGHT for total in accumulate(row[-1] or 0 for row in found[: window.limit]))
    count = max(fitting, 1)
    first, last = found[0][:-1], found[count - 1][:-1]
    # Bounded by place and not sliced, so that `render` gets rows that it can still filter.
    backwards = [column[1:] if column.startswith("-") else f"-{column}" for column in order]
    rows = rows.filter(_from(order[0], first[0]), _from(backwards[0], last[0]))
    items = render(rows.exclude(after(backwards, first)).exclude(after(order, last)))
    return answer(Page(items=list(items), next=signer.sign_object(last) if len(found) > count else None))


def _from(column: str, value: object) -> Q:
    """Says nothing new, but a database can seek to it, where for an OR or a NOT it reads the index from its start."""
    return Q(**{f"{column.lstrip('-')}__{'lte' if column.startswith('-') else 'gte'}": value})
