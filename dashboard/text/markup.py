"""Small pieces of HTML for sentences that are put together in Python. Each escapes what it is given."""

import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from html import unescape

from django.utils.html import escape, format_html, format_html_join, strip_tags
from django.utils.safestring import SafeString

from dashboard.text.units import age
from dashboard.text.values import line

_LAST_MOMENT = 253_402_300_799  # The end of the year 9999, and of `datetime`.


def text(words: str) -> SafeString:
    return escape(words)


def plain(html: SafeString) -> str:
    """Its words, no longer escaped."""
    return unescape(strip_tags(html))


def code(name: object) -> SafeString:
    return format_html("<code>{}</code>", line(name))


def ticked(sentence: str) -> SafeString:
    """A sentence that the commands print too, with what it has in backticks set as code."""
    return SafeString(re.sub("`([^`]+)`", r"<code>\1</code>", escape(sentence)))


def quote(words: object, limit: int = 200) -> SafeString:
    return format_html("<q>{}</q>", line(words, limit))


def joined(parts: Sequence[SafeString]) -> SafeString:
    """As in "a, b and c"."""
    if len(parts) == 1:
        return parts[0]
    return format_html("{} and {}", format_html_join(", ", "{}", ((part,) for part in parts[:-1])), parts[-1])


def clock(epoch: float) -> SafeString:
    """In UTC, until the page's script puts it in the reader's zone."""
    at = moment(epoch)
    shown = f"{at:%H:%M:%S} UTC" if at.date() == datetime.now(UTC).date() else f"{at:%Y-%m-%d %H:%M} UTC"
    return format_html("<time {}>{}</time>", _attributes(at), shown)


def since(epoch: float) -> SafeString:
    return format_html('<time {} data-as="since">{}</time>', _attributes(moment(epoch)), age(time.time() - epoch))


def until(epoch: float) -> SafeString:
    return format_html('<time {} data-as="until">{}</time>', _attributes(moment(epoch)), age(epoch - time.time()))


def moment(epoch: float) -> datetime:
    return datetime.fromtimestamp(min(max(epoch, 0), _LAST_MOMENT), UTC)


def _attributes(moment: datetime) -> SafeString:
    stamp = moment.isoformat(timespec="milliseconds")
    return format_html('datetime="{}" title="{}"', stamp, f"{moment:%Y-%m-%d %H:%M:%S} UTC")
