"""Answers a customer's question. Out of credit, it holds in plain sight, and says why when it wakes."""

import os
import time
from collections.abc import Iterator
from typing import Any

from afterlog.demo.example import Job
from afterlog.demo.shop.caller import Declined, ask
from afterlog_client import Afterlog, Halted, Step

# No model runs here. This stands for what one would spend on a reply.
REPLY_TOKENS = 1500
TOP_UP = 5000

log = Afterlog(agent="support")


@log.tool(
    effect="irreversible",
    key="reply:{question}",
    match=["question"],
    title="to question {question}",
    estimate={"tokens": REPLY_TOKENS},
    not_applied=Declined,
)
def send_reply(question: int, text: str) -> dict[str, Any]:
    return ask("send_mail", recipient="cus_17", subject=f"Question {question}: {text}")


@send_reply.probe
def find_reply(step: Step) -> dict[str, Any] | None:
    return ask("get_mail", starting=f"Question {step.args['question']}:") or None


def work(run_id: str, lease: float) -> None:
    question = int(run_id.removeprefix("question-"))
    credit = ask("get_credit", question=question)["tokens"]

    def wake_if_topped_up() -> None:
        # A top-up since the credit was read found no hold to release.
        if ask("get_credit", question=question)["tokens"] > credit:
            log.release(run_id)

    title, budget = f"Answer question {question}", {"tokens": credit}
    with log.run(run_id, title=title, lease=lease, budget=budget, turn=question, on_exit="idle") as run:
        apology = f" Sorry for the wait. {run.brief.why}" if run.brief.why else ""
        try:
            send_reply(question, f"Yes, we deliver on Saturdays.{apology}")
        except Halted as halt:
            if halt.reason != "budget":
                raise
            reason = f"out of credit: a reply takes {REPLY_TOKENS:,} tokens, and the account has {credit:,}"
            run.hold(reason, then=wake_if_topped_up, seconds=float(os.environ.get("SUPPORT_HOLD", "1800")))
        run.usage(tokens=REPLY_TOKENS)


def top_up(run_id: str) -> None:
    """What billing does when a payment comes in. It need not know whether the run is held."""
    ask("add_credit", question=int(run_id.removeprefix("question-")), tokens=TOP_UP)
    log.release(run_id)


def begin(tokens: int = 200) -> str:
    """A question from an account with that much credit."""
    return f"question-{ask('begin_question', tokens=tokens)['question']}"


def jobs() -> Iterator[Job]:
    time.sleep(6)
    yield Job(paid_for := begin())
    time.sleep(4)
    yield Job(begin(), settings={"SUPPORT_HOLD": "15"})  # nobody pays in time
    time.sleep(4)
    yield Job(begin())
    time.sleep(10)
    top_up(paid_for)
