"""What a report says of its own record: whether it fails verification, and how to check it."""

import shlex

from dashboard.report.document import (
    Block,
    Commands,
    Fragment,
    Style,
    aside,
    code,
    facts,
    left_out,
    moment,
    say,
    strong,
    table,
)
from dashboard.report.subject import Subject
from dashboard.text import values
from ledger.audit import scheduled_verify, seals, verify
from ledger.core.plurals import count
from ledger.models import Run

MOST_COMMANDS = 3
MOST_PROBLEMS = 5
MOST_VERIFIED = 20_000  # Events that are checked as a report is written: a few seconds' work.


def alarm(subject: Subject) -> list[Block]:
    """A single run is checked there and then, and so are the runs of a project whose last verification failed."""
    check = scheduled_verify.latest(subject.project)
    failed = check if check and check.problems else None
    blocks: list[Block] = []
    is_checked = (subject.single or failed) and subject.sum("seq") <= MOST_VERIFIED
    if problems := verify.problems_of(subject.project, subject.runs) if is_checked else []:
        whose = "this run" if subject.single else "some of these runs"
        blocks += _listed(f"The record of {whose} fails verification, so do not rely on this report.", problems)
    if failed and (others := [problem for problem in failed.problems if problem not in problems]):
        blocks += _listed(f"The project failed its verification of {moment(failed.checked_at or 0)} UTC.", others)
    return blocks


def _listed(heading: str, problems: list[str]) -> list[Block]:
    return [
        say(strong(heading, "bad")),
        *(say(values.line(problem, 600)) for problem in problems[:MOST_PROBLEMS]),
        *left_out(len(problems), MOST_PROBLEMS, "findings", "The Audit page lists them, once it has verified."),
    ]


def checks(subject: Subject) -> list[Block]:
    heads = (
        (_exactly(run.name), str(run.seq), code(run.head), "not yet" if run.unsealed else "yes") for run in subject.runs
    )
    few = subject.runs[:MOST_COMMANDS]
    lines = [line for run in few for line in _commands(run, "run" if subject.single else f"run-{few.index(run) + 1}")]
    blocks: list[Block] = [
        say(
            "This report is not signed: the record behind it is. Each run is a chain of hashes, and a seal signs "
            "the chains' heads. Export a run, and verify it against a seal that was kept away from the server:"
        ),
        Commands(tuple(lines)),
    ]
    if len(subject.runs) > len(few):
        blocks.append(aside("Do the same for the other runs, or leave out ", code("--run"), " to export the project."))
    return [
        *blocks,
        *_seal(subject),
        say(
            "The export must hold ",
            "this event" if subject.single else "these events",
            ", the last when the report was made:",
        ),
        table(("Run", "Event", "Hash", "Sealed"), heads),
    ]


def _seal(subject: Subject) -> list[Block]:
    seal = seals.latest(subject.project)
    if seal is None:
        missing = "The project has no seal yet, so a chain that was cut short or rewritten whole would go unnoticed. "
        return [say(missing, code(f"afterlog seal --project {subject.project.slug}"), " makes one.")]
    blocks: list[Block] = [
        facts(
            ("Latest seal", f"number {seal.number}, made {moment(seal.sealed_at)}"),
            ("Its hash", code(seal.hash)),
            ("Its key", code(seal.key)),
        )
    ]
    if unsealed := sum(bool(run.unsealed) for run in subject.runs):
        who = "The run has" if subject.single else count(unsealed, "run has", "runs have")
        blocks.append(say(f"{who} events that no seal covers yet. Verify against a later seal."))
    return blocks


def _commands(run: Run, stem: str) -> list[str]:
    # argparse would take a name that starts with a dash for an option.
    named = [
        part
        for option, name in (("--project", run.project.slug), ("--run", run.name))
        for part in ([f"{option}={name}"] if name.startswith("-") else [option, name])
    ]
    return [
        f"{shlex.join(['afterlog', 'export', *named])} > {stem}.jsonl",
        f"afterlog verify --file {stem}.jsonl --seal seal.json",
    ]


def _exactly(name: str) -> Fragment:
    """Neither masked nor cut, since the reader has to find the run by it."""
    return Fragment(name, Style.CODE)
