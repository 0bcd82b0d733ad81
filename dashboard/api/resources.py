"""The route for a resource's history."""

from django.http import HttpResponse
from ninja import Query, Router
from pydantic import Field

from ledger.core.errors import Invalid
from ledger.reads import resources
from ledger.web.access import READERS, KeyedRequest
from ledger.web.paging import Page, Window
from ledger.web.responses import answer

router = Router(auth=READERS)


class ResourceHistory(Page[resources.Touch]):
    resource: str
    version: int = Field(description="It rises with each granted write and each undo.")


@router.get("/resources/{path:name}", response=ResourceHistory)
def get_resource(request: KeyedRequest, name: str, window: Query[Window]) -> HttpResponse:
    """Its reads, writes and undos across runs, oldest first."""
    try:
        beyond = int(window.cursor) / 1e6 if window.cursor else None
    except (ValueError, OverflowError):
        raise Invalid("bad_cursor", "`cursor` is not from this list. Pass its `next` unchanged.") from None
    project = request.auth.project
    found = resources.history(project, resources.print_of(project, name), window.limit, beyond, latest_first=False)
    cursor = str(round(found.touches[-1].at * 1e6)) if found.has_more else None
    return answer(ResourceHistory(resource=name, version=found.version, items=found.touches, next=cursor))
