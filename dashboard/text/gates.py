"""Gates and stops as sentences."""

from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.text.markup import text
from dashboard.text.values import printable
from ledger.core.enums import HitKind
from ledger.core.gates.definitions import DAY, EVERY
from ledger.core.json_text import Json
from ledger.core.plurals import count

_UNITS = ((86_400, "day"), (3_600, "hour"), (60, "minute"))
_HITS = {
    HitKind.COUNTED: "counted",
    HitKind.RETURNED: "given back",
    HitKind.REFUSED: "held back",
    HitKind.DENIED: "denied",
    HitKind.ASKED: "sent for approval",
}


def reach(terms: Json) -> SafeString:
    """As in "calls of `refund` by `support`"."""
    what = text("writes") if terms["tool"] == EVERY else format_html("calls of {}", _code(terms["tool"]))
    who = text("any agent") if terms["agent"] == EVERY else _code(terms["agent"])
    when = format_html(" where {}", _code(terms["when"])) if terms.get("when") else ""
    return format_html("{} by {}{}", what, who, when)


def sentence(terms: Json) -> SafeString:
    """It starts in lower case, and has no full stop."""
    if terms["then"] == "deny":
        return format_html("deny {}", reach(terms))
    if terms["then"] == "approve":
        return format_html("a person must approve {}, within {}", reach(terms), period(terms.get("expires") or DAY))
    most = number(terms["max"])
    most = format_html("a total of {} for {}", most, _code(terms["sum"])) if terms.get("sum") else most
    each = format_html(" for each {}", _code(terms["by"])) if terms.get("by") else ""
    return format_html("limit {} to {}{} in any {}", reach(terms), most, each, period(terms["per"]).removeprefix("1 "))


def period(seconds: float) -> str:
    exact = (count(int(seconds // size), unit) for size, unit in _UNITS if seconds % size == 0)
    return next(exact, f"{number(seconds)} s")


def number(amount: float) -> str:
    return f"{round(amount, 6):,.15g}"


def today(hits: dict[str, int]) -> str:
    return ", ".join(f"{hits[kind]:,} {words}" for kind, words in _HITS.items() if kind in hits) or "no match"


def _code(source: str) -> SafeString:
    """Whole, since part of a condition would mislead."""
    return format_html("<code>{}</code>", printable(source))
