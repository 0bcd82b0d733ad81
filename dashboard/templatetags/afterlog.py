from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard import addresses, markup, payloads, wording
from dashboard.wording import Look
from ledger.models import Run

register = template.Library()
register.filter(markup.clock)
register.filter(markup.since)
register.filter(markup.until)
register.filter(payloads.line)
register.simple_tag(addresses.run_url)
register.simple_tag(addresses.view_url)

_LOOKS = {
    "step": wording.STEP,
    "run": wording.RUN,
    "group": wording.GROUP,
    "action": wording.ACTION,
    "preview": wording.PREVIEW,
}


@register.filter
def called(run: Run) -> str:
    return payloads.line(str(run))


@register.filter
def look(word: str, of: str) -> Look:
    return _LOOKS[of][word]


@register.simple_tag
def badge(look: Look, focusable: bool = False) -> SafeString:
    """One that is not inside a link should be `focusable`, so that a keyboard or a finger can reach its meaning."""
    return format_html(
        '<span class="badge tone-{}" data-tip="{}"{}><span aria-hidden="true">{} </span>{}</span>',
        look.tone,
        look.meaning,
        SafeString(' tabindex="0"' if focusable else ""),
        look.shape,
        look.word,
    )
