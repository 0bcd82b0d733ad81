"""People's decisions, told as sentences that stand alone: the rows of the Audit page and of its CSV."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from django.urls import NoReverseMatch, reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.text import gates, values
from dashboard.text.events import sentences
from dashboard.text.markup import code, joined, plain, quote, text
from ledger.core.enums import LEDGER, PROJECT_RUN
from ledger.core.errors import UNREADABLE
from ledger.core.json_text import Json
from ledger.core.plurals import count, noun
from ledger.core.rules.recovery.decisions import LONGEST_REASON
from ledger.models import Project
from ledger.reads.audit_log import APPROVALS, UNREADABLE_TYPE, tools_of
from ledger.reads.incidents import CAUSES
from ledger.reads.queries import Entry

MOST_NAMED = 5  # Of the keys that went with a member.

# Each name in braces is a detail of the change.
CHANGES = {
    "project_created": "created the project",
    "rules_set": "changed the rules: {rules}",
    "member_set": "gave {user} the role {role}",
    "member_removed": "removed {user} from the project",
    "invited": "invited someone with the role {role} (invitation {invitation})",
    "invitation_withdrawn": "withdrew invitation {invitation}",
    "invitation_accepted": "accepted invitation {invitation} from {invited_by}",
    "key_created": "created the {role} key {key}",
    "key_revoked": "revoked the key {key}",
    "link_created": "made a link that signs in as {user}",
    "password_set": "set a new password for {user}",
    "email_set": "changed the mail address of {user}",
    "identity_connected": "connected single sign-on to the account {user}",
    "executor_added": "added an executor for {agent} at {origin}",
    "executor_replaced": "gave the executor for {agent} a new secret, and an address at {origin}",
    "executor_removed": "removed the executor for {agent}",
    "executor_tested": "made a test call to the executor for {agent}",
    "default_undo_named": "made {undo} the default undo of {tool}",
    "default_undo_removed": "removed the default undo of {tool}",
    "request_set": "made the {kind} of {subject} the request {request}",
    "request_removed": "removed the request that was the {kind} of {subject}",
    "rollback_proposed": "approved the rollback {rollback}, for a second person to confirm",
    "rollback_declined": "declined the rollback {rollback}",
    "rollback_approved": "approved the rollback {rollback}, whose runs were all blocked",
    "rollback_paused": "paused the rollback {rollback}",
    "gate_set": "set the gate {gate}: {terms}",
    "gate_removed": "removed the gate {gate}",
    "stop_made": "stopped {terms}",
    "stop_lifted": "lifted the stop on {terms}",
    "channel_added": "added alert channel {channel}, {service} ({label})",
    "channel_changed": "set alert channel {channel}, {service} ({label}), to {reminders}",
    "channel_removed": "removed alert channel {channel}, {service} ({label})",
    "channel_tested": "sent a test to alert channel {channel}, {service} ({label})",
    "incident_taken": "took on {incident}",
    "incident_given_up": "gave up {incident}",
    "log_imported": "imported a log, starting with run {run}",
    "exported": "exported {exported}",
    "erased": "erased {erased} by the label {label}",
    "restored": "restored the ledger from a backup",
    "seal_key_rotated": "changed the key that signs seals to {key}",
}
_CODE = {"gate", "key", "agent", "origin", "tool", "undo", "subject", "rollback"}
_SWITCHES = {
    "second_person": ("one person can approve an undo", "a second person confirms every undo"),
    "allow_auto_resume": ("no run resumes by itself", "runs may resume by themselves"),
}


@dataclass(frozen=True)
class AuditRow:
    entry: Entry
    words: SafeString
    reason: str
    preview_url: str

    @property
    def erased(self) -> bool:
        return self.entry.content is None

    @property
    def plain(self) -> str:
        return plain(self.words)


def tell(project: Project, entries: Sequence[Entry], reason_limit: int = LONGEST_REASON) -> list[AuditRow]:
    """With one query."""
    tools = tools_of(project, entries)
    return [_row(project, entry, tools, reason_limit) or _unreadable(entry) for entry in entries]


def _row(project: Project, entry: Entry, tools: dict[tuple[str, str], str], reason_limit: int) -> AuditRow | None:
    """None for a record that was tampered with, which can hold anything."""
    try:
        did = (
            _change(project, entry)
            if entry.type == "config"
            else _decision(project, entry, tools.get((entry.run, entry.step or "")))
        )
        words = format_html("<b>{}</b> {}", values.line("Afterlog" if entry.actor == LEDGER else entry.actor), did)
        reason = values.line((entry.content or {}).get("reason") or "", reason_limit)
        preview = ""
        if entry.type in (*APPROVALS, "verdict") and entry.content is not None:
            preview = reverse("approved", args=[project.slug, entry.run], query={"seq": entry.seq})
    except (*UNREADABLE, NoReverseMatch):
        return None
    return AuditRow(entry, words, reason, preview)


def _unreadable(entry: Entry) -> AuditRow:
    words = format_html("The record of an act in {} cannot be read. Verify the chains to find out why", code(entry.run))
    return AuditRow(replace(entry, type=UNREADABLE_TYPE, step=None, facts={}, content={}), words, "", "")


def _link(project: Project, run: str, step: str | None = None, tool: str | None = None) -> SafeString:
    url = reverse("run", args=[project.slug, run], query={"step": step} if step else None)
    return format_html('<a href="{}">{}</a>', url, code(tool or step or run))


def _decision(project: Project, entry: Entry, tool: str | None) -> SafeString:
    step = format_html("step {}", _link(project, entry.run, entry.step, tool)) if entry.step else ""
    return sentences.did(entry, format_html("run {}", _link(project, entry.run)), step, alone=True)


def _change(project: Project, entry: Entry) -> SafeString:
    change, details = entry.facts["change"], entry.content
    if details is None or change not in CHANGES:
        return format_html("made the change {}", code(change))
    parts = defaultdict[str, str](str)
    for name, value in details.items():
        parts[name] = code(value) if name in _CODE else text(values.line(value))
    if details.get("run", PROJECT_RUN) != PROJECT_RUN:
        parts["run"] = _link(project, details["run"])
    parts["incident"] = _incident(details) if change.startswith("incident_") else ""
    match change:
        case "rules_set":
            parts["rules"] = text("; ".join(_rule(name, value) for name, value in details.items()))
        case "gate_set":
            parts["terms"] = gates.sentence(details)
        case "stop_made" | "stop_lifted":
            parts["terms"] = gates.reach(details)
        case "request_set":
            parts["request"] = code(values.call(details["request"]))
        case "channel_changed":
            minutes = details["remind_minutes"]
            parts["reminders"] = text(f"remind after {minutes:,} min" if minutes else "send no reminders")
        case "exported" if details.get("run") == PROJECT_RUN:
            parts["exported"] = text("the project's configuration")
        case "exported":
            parts["exported"] = format_html("run {}", parts["run"]) if details.get("run") else text("the project")
        case "erased":
            parts["erased"], parts["label"] = text(count(details["runs"], "run")), code(details["label"])
        case "email_set" if details["removed"]:
            return format_html("removed the mail address of {}", details["user"])
    # Every part is escaped by now, and the sentence is ours.
    return format_html("{}{}", SafeString(CHANGES[change].format_map(parts)), _consequence(change, details))


def _incident(details: Json) -> SafeString:
    whose = format_html(" of {}", code(details["agent"])) if details["agent"] else ""
    former = format_html(", in place of {}", details["replaces"]) if details.get("replaces") else ""
    return format_html("the incident of runs{} that {}{}", whose, CAUSES[details["cause"]][1], former)


def _rule(name: str, value: float | None) -> str:
    if name in _SWITCHES:
        return _SWITCHES[name][bool(value)]
    if name == "trace_url":
        return f"traces open at {values.line(value, 500)}" if value else "traces have no link"
    if name == "pickup_seconds":
        return f"an agent has {value:,g} s to pick up a resumed run"
    if name == "retention_days":
        return f"payloads are erased after {count(int(value), 'day')}" if value else "payloads are kept"
    return f"{name} is {value}"


def _consequence(change: str, details: Json) -> str:
    if change == "key_created" and details.get("user"):
        return format_html(", which acts as {}", details["user"])
    if change == "key_created" and details.get("agent"):
        return format_html(", which is bound to {}", code(details["agent"]))
    if details.get("applied"):
        return format_html(", from a file ({})", quote(details["applied"]))
    if details.get("key_lost"):
        return ", saying that the old one was lost"
    if details.get("by_mail"):
        return ", through a mailed link"
    for name, verb in (("keys_revoked", "revoked"), ("keys_lowered", "lowered")):
        if keys := details.get(name):
            more = [text(f"{len(keys) - MOST_NAMED:,} more")] if len(keys) > MOST_NAMED else []
            named = joined([*map(code, keys[:MOST_NAMED]), *more])
            return format_html(", which {} the {} {}", verb, noun(len(keys), "key"), named)
    return ""
