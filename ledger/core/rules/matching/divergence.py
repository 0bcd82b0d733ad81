"""Finds out whether an attempt that seemed to replay the run went another way.

A program that goes on from its own saved state can make a new write that is alike to an old one, and be answered from
that. Or a call that had failed now succeeds, after its fallback was made. Either way, later writes are not asked for.
"""

from ledger.core.draft import Draft
from ledger.core.state import Step

MOST_NAMED = 10


def note_replay(draft: Draft, step: Step) -> None:
    run, attempt = draft.run, draft.work.attempt(draft.run.name, draft.run.attempt)
    if attempt.paused_seq and not step.branches:  # After a pause, the code around a graph is meant to go another way.
        return
    draft.set_step(step, replayed_seq=attempt.started_seq)
    draft.set_run(replayed_from=min(run.replayed_from or step.position, step.position))


def check(draft: Draft) -> bool:
    """Whether a run that finishes now has diverged. Each replay is judged once: after that a person has seen it."""
    run = draft.run
    if not run.replayed_from:
        return False
    replays: dict[str, Step] = {}  # By scope, the latest so far.
    pairs = []
    for step in draft.work.outline(run.name, run.replayed_from - 1):
        replay = replays.get(step.scope)
        if replay and step.stands and not step.by_model and _is_unasked(step, replay):
            pairs.append((replay, step))
        if step.replayed_seq > (replay.replayed_seq if replay else run.finished_seq):
            replays[step.scope] = step
    draft.set_run(replayed_from=0, finished_seq=draft.seq)
    if pairs:
        names = [pairs[0][0].name, *(step.name for _, step in pairs[:MOST_NAMED])]
        draft.set_run(divergence="\n".join(names))
        draft.facts.update(replayed=names[0], unasked=names[1:])
    return bool(pairs)


def _is_unasked(step: Step, replay: Step) -> bool:
    """A graph's checkpoint excuses the steps behind it, unless their own node ran again."""
    is_same_node = bool(step.branches) and step.branches == replay.branches
    return max(step.seen_seq, 0 if is_same_node else step.seen_in) < replay.replayed_seq
