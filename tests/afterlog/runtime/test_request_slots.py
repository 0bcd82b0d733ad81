from django.db import DEFAULT_DB_ALIAS, connections

from afterlog.runtime import request_slots


def test_the_pulse_keeps_its_own_connection_while_it_waits_for_a_slot(monkeypatch):
    monkeypatch.setattr(request_slots, "_in_use", [])
    request_slots.RequestSlots(None, 1)
    own = connections[DEFAULT_DB_ALIAS]
    request_slots.wait_for_one()
    assert connections[DEFAULT_DB_ALIAS] is own
