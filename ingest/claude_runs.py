"""Finds the run that each call in a Claude Code transcript belongs in, so that none is recorded twice.

A fork's transcript opens with a copy of its parent's, and the hook may have recorded either session as it happened.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import cast

from django.db.models import OuterRef, QuerySet, Subquery

from afterlog_client.hook import names
from afterlog_client.outcomes import Ending
from ingest import transcript
from ingest.readers import fields
from ingest.readers.log import Call, LogItem, Result, Session, Usage
from ledger.core.enums import State, Status
from ledger.models import Event, Payload, Project, Run, Step
from ledger.models.packing import Whole

_UNSETTLED = (State.RUNNING, State.ORPHANED, State.PLANNED)
_USAGE_ID = f"{transcript.ID_PREFIX}usage:"


def placed(project: Project, sessions: Iterable[Session]) -> Iterator[Session]:
    """Each session in pieces, one for each run. A piece must be stored before the next is asked for."""
    homes: dict[str, _Homes] = {}
    lent: set[tuple[str, str]] = set()
    for session in sessions:
        if session.run not in homes:
            homes[session.run] = _Homes(project, session.labels["session"], lent)
        known = homes[session.run]
        read = cast("Iterable[LogItem]", session.entries)  # Only Codex has scripts.
        for home, entries in groupby(known.place(read), key=itemgetter(0)):
            is_own = home is known.own
            yield replace(
                session,
                run=home.name,
                labels={**session.labels, "session": home.name.removeprefix(names.RUN_PREFIX)},
                entries=(entry for _, entry in entries if entry),
                parent=known.parent if is_own else "",
                aside=session.aside or home.is_hooked or not is_own,
                is_live=home.is_live,
            )


class _Stored:
    """A run as the ledger had it before this session was read. It may not exist."""

    def __init__(self, project: Project, name: str) -> None:
        self.name = name
        self.run = Run.objects.filter(project=project, name=name).first()
        self.is_hooked = self.run is not None and json.loads(self.run.labels).get("source") == names.SOURCE
        self.is_live = self.run is not None and self.is_hooked and self.run.status == Status.ACTIVE
        self.states = dict(Step.objects.filter(run=self.run).values_list("name", "state")) if self.run else {}

    @cached_property
    def usage(self) -> set[str | None]:
        return set(Event.objects.filter(run=self.run, request__startswith=_USAGE_ID).values_list("request", flat=True))

    def has_copy_of(self, call: Call) -> bool:
        if call.id not in self.states:
            return False
        return fields.is_random(call.id) or bool(_run_with(call, Event.objects.filter(run=self.run)))

    def gains_from(self, result: Result) -> bool:
        """A transcript may take a stop for a denial, where the hook knew better."""
        state = self.states.get(result.call, State.RUNNING)
        overrules = self.is_hooked and state == State.ORPHANED and result.ending == Ending.REFUSED
        return state in _UNSETTLED and result.ending.is_final and not overrules


class _Homes:
    """The runs of one session's calls. `lent` has the calls that this file's forks gave to their parents' runs."""

    def __init__(self, project: Project, session: str, lent: set[tuple[str, str]]) -> None:
        self._project = project
        self._lent = lent
        self._sessions: dict[str, _Stored] = {}
        self._holders: list[_Stored] = []
        self._calls: dict[str, tuple[_Stored, str, bool]] = {}  # Each one's run and tool, and whether the run has it.
        self._may_be_copied = True
        self.own = self._of_session(session)
        self.parent = ""

    def place(self, entries: Iterable[LogItem]) -> Iterator[tuple[_Stored, LogItem | None]]:
        """None stands for an entry that its run has already."""
        spent: list[Usage] = []
        for entry in entries:
            if isinstance(entry, Usage):
                spent.append(entry)  # It goes where its message's calls do.
                continue
            home, news = self._call(entry) if isinstance(entry, Call) else self._result(entry)
            yield from self._usage(spent, home)
            spent = []
            yield home, news
        yield from self._usage(spent, self.own)

    def _usage(self, spent: list[Usage], home: _Stored) -> Iterator[tuple[_Stored, Usage]]:
        for usage in spent:
            if not any(_USAGE_ID + transcript.name(usage.key) in holder.usage for holder in self._holders):
                yield self._of_session(usage.copied_from) if usage.copied_from else home, usage

    def _call(self, call: Call) -> tuple[_Stored, Call | None]:
        named = self._of_session(call.copied_from) if call.copied_from else self.own
        holder = self._holder(call)
        home = holder or named
        # In a run that only imports have made, an event's id keeps it from being repeated.
        is_held = holder is not None and (holder is not self.own or holder.is_hooked)
        is_held |= home is self.own and (home.name, call.id) in self._lent
        if home is not self.own:
            self.parent = named.name if call.copied_from else self.parent
            self._lent.add((home.name, call.id))
        self._calls[call.id] = home, call.tool, is_held
        return home, None if is_held else call

    def _result(self, result: Result) -> tuple[_Stored, Result | None]:
        stray = self.own, "", self.own.is_hooked and result.call in self.own.states
        home, tool, is_held = self._calls.get(result.call, stray)
        if not is_held:
            return home, result
        return home, replace(result, tool=tool) if home.gains_from(result) else None

    def _holder(self, call: Call) -> _Stored | None:
        if call.id in self.own.states:
            return self.own
        if holder := next((holder for holder in self._holders if holder.has_copy_of(call)), None):
            return holder
        # What is copied comes first, so the search ends at the first call that no run has.
        if self._may_be_copied:
            runs = Run.objects.filter(project=self._project, name__startswith=names.RUN_PREFIX)
            if name := _run_with(call, Event.objects.filter(run__in=runs.exclude(name=self.own.name))):
                self._holders.append(_Stored(self._project, name))
                return self._holders[-1]
        self._may_be_copied = False
        return None

    def _of_session(self, session: str) -> _Stored:
        """The hook once named a run after its session alone, and still does where it may not write to the other."""
        if session not in self._sessions:
            usual, bare = (transcript.name(name).replace("/", "-") for name in (names.RUN_PREFIX + session, session))
            home, other = _Stored(self._project, usual), _Stored(self._project, bare)
            if other.is_hooked and home.run is None:
                home = other
            elif other.is_hooked:
                self._holders.append(other)
            if self._sessions and home.run:
                self._holders.append(home)
            self._sessions[session] = home
        return self._sessions[session]


def _run_with(call: Call, events: QuerySet[Event]) -> str | None:
    """An id that is not random may be that of another session's call, so its line must be the same too."""
    found = events.filter(request=names.intent_id(transcript.name(call.id))).order_by("run_id")
    if fields.is_random(call.id):
        return found.values_list("run__name", flat=True).first()
    line = f'"log_line":{json.dumps(call.origin)}'
    payload = Payload.objects.filter(run=OuterRef("run"), seq=OuterRef("seq")).values(whole=Whole("text"))
    rows = found.values_list("run__name", Subquery(payload)).iterator(20)
    return next((name for name, text in rows if line in (text or "")), None)
