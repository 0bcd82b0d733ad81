"""A new type of event needs its model, its rule and its sentence. mypy asks for the rule, and these for the rest."""

import json

from dashboard.text.events.sentences import DECISION_SENTENCES, SENTENCES
from ledger.core import payload_fields, records
from ledger.core.protocol import events
from ledger.core.protocol.event_types import DECISIONS, EVENT_TYPES, MILESTONES
from ledger.models import Event, Step
from tests.support.forgery import verify_ledger


def test_every_model_of_an_event_is_in_the_union_of_agents_events():
    models = {one for one in vars(events).values() if isinstance(one, type) and issubclass(one, events.Event)}
    left_out = models - {events.Event, *events.EVENTS.values()}
    assert not left_out, f"Add {left_out} to AgentEvent in ledger/core/protocol/events.py"


def test_every_type_of_event_has_a_sentence():
    where = "in dashboard/text/events/sentences.py"
    assert set(DECISION_SENTENCES) == set(DECISIONS), f"DECISION_SENTENCES {where}"
    assert set(SENTENCES) == EVENT_TYPES - set(DECISIONS), f"SENTENCES {where}"


def test_making_a_type_a_milestone_leaves_the_earlier_events_intact(run, monkeypatch):
    run.send("checkpoint", state=1)
    with monkeypatch.context() as later_version:
        later_version.setattr(records, "MILESTONES", MILESTONES | {"checkpoint"})
        run.send("checkpoint", state=2)
        assert verify_ledger("shop").problems == []
    assert list(Event.objects.filter(type="checkpoint").order_by("seq").values_list("milestone", flat=True)) == [
        False,
        True,
    ]
    assert verify_ledger("shop").problems == []


def test_a_better_title_leaves_the_earlier_steps_as_they_replay(run, monkeypatch):
    run.plan(planned={"args": {"to": "cus_80"}})
    run.do("before", args={"to": "cus_81"})
    monkeypatch.setattr(payload_fields, "_summary", json.dumps)
    run.do("after", args={"to": "cus_82"})
    titles = dict(Step.objects.values_list("name", "title"))  # The fixture ends with `rebuild --check`.
    assert titles == {"planned": "cus_80", "before": "cus_81", "after": '{"to": "cus_82"}'}
