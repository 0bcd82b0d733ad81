from dataclasses import fields

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ledger import models
from ledger.core import state
from tests.support.desk import UNDO

ONLY_IN_THE_TABLE = {"Run": {"id", "project"}, "EffectKey": {"project"}, "Action": {"queued_at"}}


@pytest.mark.parametrize("name", ["Run", "Step", "Attempt", "Group", "EffectKey", "Action"])
def test_a_state_class_and_its_model_have_the_same_fields(name):
    columns = {field.name: field.null for field in getattr(models, name)._meta.concrete_fields}
    wanted = {field.name: "None" in str(field.type) for field in fields(getattr(state, name))}
    assert {one: null for one, null in columns.items() if one not in ONLY_IN_THE_TABLE.get(name, ())} == wanted


def test_the_queries_of_a_write_do_not_grow_with_the_run(desk, run):
    def queries(step):
        with CaptureQueriesContext(connection) as captured:
            run.do(step, key=step, group="g", resource="cus_81", after=["first"], undo=UNDO)
        return len(captured)

    run.do("first", group="g")
    short = queries("second")
    receipt = {"type": "receipt", "run": "order", "tool": "edit", "outcome": "ok", "group": "g"}
    desk.send(*(receipt | {"step": number, "key": number} for number in range(1000)))
    assert (queries("last"), run.row.committed) == (short, 1003)
