"""What led to a step: its messages, which are in the payloads that it points at, and the address of its trace."""

import json
import re
from collections.abc import Sequence
from urllib.parse import quote, urlsplit

from ledger.core.errors import BadConfiguration
from ledger.core.json_text import Json
from ledger.core.protocol.context import MESSAGES
from ledger.models import Payload, Project, Run, Step
from ledger.models.packing import Whole

_PLACEHOLDER = re.compile(r"\{(trace_id|span_id)\}")
_PAGE = 50  # Payloads read at once. Each may hold megabytes.


def messages(steps: Sequence[Step]) -> list[dict[str, str]]:
    """Of each step, those that it has and that were not erased."""
    wanted: dict[int, set[int]] = {}
    for step in steps:
        for seq in filter(None, (getattr(step, fact) for fact in MESSAGES.values())):
            wanted.setdefault(step.run_id, set()).add(seq)
    held: dict[tuple[int, int], Json] = {}
    for run, seqs in wanted.items():
        for seq, text in (
            Payload.objects.filter(run=run, seq__in=seqs).values_list("seq", Whole("text")).iterator(_PAGE)
        ):
            held[run, seq] = json.loads(text)["content"].get("context", {})
    return [
        {
            name: message
            for name, fact in MESSAGES.items()
            if (message := held.get((step.run_id, getattr(step, fact)), {}).get(name))
        }
        for step in steps
    ]


def is_erased(run: Run, step: Step) -> bool:
    return any(0 < getattr(step, fact) < run.erased_seq for fact in MESSAGES.values())


def trace_url(project: Project, traced: Run | Step) -> str:
    """Empty without a template or a trace."""
    if not traced.trace_id:
        return ""
    return _PLACEHOLDER.sub(lambda found: quote(getattr(traced, found[1]), safe=""), project.trace_url)


def check_trace_url(template: str) -> None:
    """Agents choose the ids, so those may have no say in which site a person is sent to."""
    try:
        parts = urlsplit(template)
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address or not template.isprintable() or re.search(r"[\s\\]", template):
        raise BadConfiguration("The address of a trace must be an http:// or https:// address, with no spaces.")
    if "@" in parts.netloc:
        raise BadConfiguration("Every member sees the address of a trace, so it cannot hold a name or a password.")
    if "{trace_id}" not in template or "{" in parts.netloc:
        raise BadConfiguration("The address of a trace needs {trace_id}, and its ids must come after the host.")
    if odd := re.search(r"\{\w*\}", _PLACEHOLDER.sub("", template)):
        raise BadConfiguration(f"The address of a trace can have {{trace_id}} and {{span_id}}, but not {odd[0]}.")
