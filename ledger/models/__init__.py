from ledger.models.actions import Action, Doubt, Pulse, Residue
from ledger.models.alerts import Alert, Channel, Ownership
from ledger.models.audit import Check, SealCopy
from ledger.models.gates import Approval, Gate, Hit, Stop
from ledger.models.overview import Contribution, CountedRun, CountedStep, Rollup, Tally
from ledger.models.projections import Attempt, EffectKey, Group, Pointer, Run, Step
from ledger.models.projects import DefaultUndo, Executor, Identity, Invitation, Key, Member, Project, Role, SignInLink
from ledger.models.record import Event, Payload, Seal
from ledger.models.requests import HttpRequest
from ledger.models.rollbacks import Item, Rollback
from ledger.models.spans import SpanLink, SpanMessage
from ledger.models.submissions import Submission
