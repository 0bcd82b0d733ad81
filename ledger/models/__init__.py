from ledger.models.alerts import Alert, Channel
from ledger.models.projections import Attempt, EffectKey, Group, Run, Step
from ledger.models.projects import DefaultUndo, Executor, Identity, Invitation, Key, Member, Project, Role, SignInLink
from ledger.models.schedule import Action, Pulse
from ledger.models.spans import SpanLink
from ledger.models.truth import Event, Payload

__all__ = [
    "Action",
    "Alert",
    "Attempt",
    "Channel",
    "DefaultUndo",
    "EffectKey",
    "Event",
    "Executor",
    "Group",
    "Identity",
    "Invitation",
    "Key",
    "Member",
    "Payload",
    "Project",
    "Pulse",
    "Role",
    "Run",
    "SignInLink",
    "SpanLink",
    "Step",
]
