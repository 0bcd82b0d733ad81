"""An incident: the runs of one agent that need a person for one cause. It is read off the runs, and never stored."""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import urlencode

from django.conf import settings
from django.db.models import Case, Count, Exists, Max, Min, OuterRef, Q, QuerySet, TextField, Value, When

from ledger.core.enums import IN_DOUBT, Reason
from ledger.core.plurals import count
from ledger.models import Ownership, Project, Role, Run, Step

# What each cause says of one run, and of several.
CAUSES: dict[str, tuple[str, str]] = {
    Reason.LEASE_EXPIRED: ("went silent", "went silent"),
    Reason.FAILED: ("failed", "failed"),
    Reason.HALTED: ("halted", "halted"),
    Reason.INCOMPLETE: ("ended with work still open", "ended with work still open"),
    Reason.PAUSED: ("was paused by a person", "were paused by a person"),
    Reason.HOLD_EXPIRED: ("waited past its deadline", "waited past their deadline"),
    Reason.HOLD_FAILED: ("could not go on after a wait", "could not go on after a wait"),
    Reason.RECOVERY_FAILED: ("could not be undone", "could not be undone"),
    Reason.DIVERGED: ("went another way after a resume", "went another way after a resume"),
    Reason.STOPPED: ("met a stop", "met a stop"),
    Reason.NOT_PICKED_UP: ("was not picked up by an agent", "were not picked up by an agent"),
    IN_DOUBT: ("has a step in doubt", "have a step in doubt"),
}


class Section(StrEnum):
    """How much is at risk in a run, worst first."""

    UNKNOWN = "unknown"
    HALF_DONE = "half-done"
    WAITED = "waited"
    STALLED = "stalled"
    SAFE = "safe"


_SECTION = Case(
    When(blocking__gt=0, then=Value(Section.UNKNOWN.value)),
    When(reason=Reason.NOT_PICKED_UP, then=Value(Section.STALLED.value)),
    When(reason__in=[Reason.HOLD_EXPIRED, Reason.HOLD_FAILED], then=Value(Section.WAITED.value)),
    When(Q(standing__gt=0) | Q(unknown_writes__gt=0) | Q(broken_groups__gt=0), then=Value(Section.HALF_DONE.value)),
    default=Value(Section.SAFE.value),
)
_AGENT = Case(When(reason=Reason.STOPPED, then=Value("")), default="agent", output_field=TextField())


@dataclass(frozen=True, slots=True)
class Incident:
    project: Project
    agent: str  # Empty for runs that name none, and for those that met a stop, which are of any agent.
    cause: str
    counts: dict[Section, int]  # Worst first, and only those that hold a run.
    first_at: float
    last_at: float
    worst_run: int  # The id of a run in its worst section.

    @property
    def key(self) -> str:
        """Names it within its project, for as long as it has a run."""
        return f"{self.cause}:{self.agent}"

    @property
    def runs(self) -> int:
        return sum(self.counts.values())

    @property
    def blocked(self) -> int:
        return self.counts.get(Section.UNKNOWN, 0)

    @property
    def size(self) -> int:
        """Rises when a run joins, and when one comes into doubt."""
        return self.runs + self.blocked

    @property
    def section(self) -> Section:
        return next(iter(self.counts))

    @property
    def at_once(self) -> bool:
        return int(self.first_at) == int(self.last_at)

    @property
    def path(self) -> str:
        # An agent's name may hold a slash, or be two dots, so it cannot be a segment of the path.
        return f"/p/{self.project.slug}/incident?{urlencode({'agent': self.agent, 'cause': self.cause})}"

    @property
    def url(self) -> str:
        return f"{settings.AFTERLOG_URL}{self.path}"

    @property
    def subject(self) -> str:
        return count(self.runs, "run") + whose(self.agent, self.cause)

    @property
    def happened(self) -> str:
        return CAUSES[self.cause][self.runs > 1]

    @property
    def at_risk(self) -> str:
        """A clause, or nothing where the cause has said it all."""
        if self.cause == IN_DOUBT:
            return ""
        rest = self.runs - self.blocked
        resumable = self.cause not in (Reason.NOT_PICKED_UP, Reason.RECOVERY_FAILED, Reason.DIVERGED)
        if not self.blocked:
            return f"no step blocks {'it' if rest == 1 else 'them'} from resuming" if resumable else ""
        who = f"{self.blocked:,}" if rest else "it" if self.blocked == 1 else "each"
        doubt = f"{who} {'have' if rest and self.blocked > 1 else 'has'} an effect that is unknown or disputed"
        return f"{doubt}, and {rest:,} can be resumed" if rest and resumable else doubt

    @property
    def sentence(self) -> str:
        """Plain text that may leave the server: of all that agents wrote, it holds only the agent's name."""
        return "; ".join(filter(None, [f"{self.subject} {self.happened}", self.at_risk])) + "."


def current(project: Project) -> list[Incident]:
    """Worst first, and oldest first within a section. One query, which reads only the runs that need a person."""
    return _fold(project, needy(project))


def find(project: Project, agent: str, cause: str) -> Incident | None:
    return next(iter(_fold(project, runs(project, agent, cause))), None)


def whole(project: Project, agent: str, cause: str) -> Incident | None:
    """As `find`, but with the runs of other agents that met a stop too."""
    return find(project, "" if cause == Reason.STOPPED else agent, cause)


def of_run(run: Run) -> Incident | None:
    return whole(run.project, run.agent, run.reason or IN_DOUBT) if run.needs_attention else None


def runs(project: Project, agent: str, cause: str) -> QuerySet[Run]:
    return needy(project).filter(member(agent, cause))


def member(agent: str, cause: str) -> Q:
    """Picks an incident's runs from the `needy`."""
    return Q(reason=cause) if is_of_all(agent, cause) else Q(agent=agent, reason="" if cause == IN_DOUBT else cause)


def is_of_all(agent: str, cause: str) -> bool:
    return cause == Reason.STOPPED and not agent


def whose(agent: str, cause: str) -> str:
    """Words to follow "runs"."""
    return "" if is_of_all(agent, cause) else f" of {agent or 'an unnamed agent'}"


def needy(project: Project) -> QuerySet[Run]:
    return Run.objects.filter(project=project, needs_attention=True)


def ownerships() -> QuerySet[Ownership]:
    """Those whose owner may still decide, and whose incident has a run that was in it when it was last seen.

    A later incident of the same agent and cause has no such run, even if no sweep saw the earlier one end.
    """
    project, agent, seen_at = OuterRef("project"), OuterRef("agent"), OuterRef("seen_at")
    stopped = Run.objects.filter(
        project=project, needs_attention=True, reason=OuterRef("cause"), status_at__lte=seen_at
    )
    # Doubt does not change a run's status, so only the step says when it began.
    doubts = Step.objects.filter(run=OuterRef("pk"), watched=True, blocking=True, changed_at__lte=OuterRef(seen_at))
    in_doubt = Run.objects.filter(Exists(doubts), project=project, needs_attention=True, agent=agent, reason="")
    lasts = (
        Q(Exists(stopped.filter(agent=agent)))
        | Q(Exists(stopped), cause=Reason.STOPPED)
        | Q(Exists(in_doubt), cause=IN_DOUBT)
    )
    able = Q(member__role__in=[Role.OPERATOR, Role.ADMIN], member__user__is_active=True)
    return Ownership.objects.filter(able, lasts).select_related("member__user")


def owners(project: Project) -> dict[str, Ownership]:
    """By the incident's key."""
    return {f"{one.cause}:{one.agent}": one for one in ownerships().filter(project=project)}


def owner(incident: Incident) -> Ownership | None:
    return ownerships().filter(project=incident.project, agent=incident.agent, cause=incident.cause).first()


def _fold(project: Project, members: QuerySet[Run]) -> list[Incident]:
    rows = members.values_list(_SECTION, _AGENT, "reason").annotate(
        size=Count("pk"), first=Min("status_at"), last=Max("status_at"), sample=Min("pk")
    )
    order = list(Section)
    parts = defaultdict(list)
    for section, agent, reason, *figures in sorted(rows, key=lambda row: order.index(row[0])):
        parts[agent, reason or IN_DOUBT].append((Section(section), *figures))
    found = []
    for (agent, cause), own in parts.items():
        sections, sizes, firsts, lasts, samples = zip(*own, strict=True)
        counts = dict(zip(sections, sizes, strict=True))
        found.append(Incident(project, agent, cause, counts, min(firsts), max(lasts), samples[0]))
    return sorted(found, key=lambda one: (order.index(one.section), one.first_at, one.worst_run))
