from django import forms, template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard import links
from dashboard.sending import stale
from dashboard.text import gates, labels, markup, values
from dashboard.text.labels import Look
from ledger.models import Run, Stop
from ledger.reads import context

register = template.Library()
register.filter(markup.clock)
register.filter(markup.since)
register.filter(markup.until)
register.filter(markup.ticked)
register.filter(markup.plain)
register.filter(values.line)
register.simple_tag(links.run_url)
register.simple_tag(links.view_url)
register.simple_tag(links.resource_link)
register.simple_tag(context.trace_url)
register.filter("run_look", labels.of_run)
register.filter(values.call)

_LOOKS = {
    "step": labels.STEP,
    "rollback": labels.ROLLBACK,
    "group": labels.GROUP,
    "action": labels.ACTION,
    "preview": labels.PREVIEW,
}


@register.filter
def called(run: Run) -> str:
    return values.line(str(run))


@register.filter
def reach(stop: Stop) -> SafeString:
    return gates.reach(stop.reach.model_dump())


@register.filter
def look(word: str, of: str) -> Look:
    return _LOOKS[of][word]


@register.simple_tag
def seen(form: forms.BaseForm | None = None, shown: stale.Values | None = None, **more: object) -> SafeString:
    """For a form that edits a setting: what it opened with, which is its `initial` unless other values are given."""
    opened = stale.fingerprint(more or (form.initial if form is not None and shown is None else shown or {}))
    value = form.data.get("seen", opened) if form is not None else opened
    return format_html('<input type="hidden" name="seen" value="{}">', value)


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
