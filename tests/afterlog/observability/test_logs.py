"""A canary is put wherever a value can be, and must never come out in the log."""

import io
import json
import logging
import threading
import warnings

import pydantic
import pytest
from django.db import connection, transaction

from afterlog.observability import logs
from ledger import tasks
from ledger.accounts import api_keys
from tests.support.pages import Site
from tests.support.scenes import call

CANARY = "canary-4111-1111-1111-1111"


@pytest.fixture(params=[True, False], ids=["json", "text"])
def log(request, caplog):
    """What the product's formatter writes, with the product's loggers at DEBUG."""
    handler = logging.StreamHandler(stream := io.StringIO())
    handler.setFormatter(logs.Formatter(as_json=request.param))
    caplog.set_level("DEBUG", "afterlog")
    logging.root.addHandler(handler)
    stream.as_json = request.param
    yield stream
    logging.root.removeHandler(handler)
    assert CANARY not in stream.getvalue()
    assert not request.param or all(json.loads(line)["level"] for line in stream.getvalue().splitlines())


def refused_by_the_database():
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("INSERT INTO auth_group (name) VALUES (%s), (%s)", [CANARY, CANARY])


def refused_by_pydantic():
    pydantic.TypeAdapter(int).validate_python(CANARY)


def refused_twice():
    try:
        {}[CANARY]
    except KeyError as error:
        raise ValueError(CANARY) from error


@pytest.mark.parametrize(
    ("failure", "name"),
    [
        (refused_by_the_database, "IntegrityError"),
        (refused_by_pydantic, "ValidationError"),
        (refused_twice, "KeyError"),
    ],
)
def test_a_failure_shows_its_type_and_frames_but_not_the_value_that_it_quotes(
    db, client, monkeypatch, log, failure, name
):
    key = api_keys.create_key(Site().project, "agent", "test")
    monkeypatch.setattr("ledger.append.submit_with", lambda *_: failure())
    headers = {"Authorization": f"Bearer {key}", "X-Request-ID": "from-the-proxy"}
    answer = client.post("/api/v1/events", call("order", "charge"), "application/json", headers=headers)
    assert (answer.status_code, answer["X-Request-ID"]) == (500, "from-the-proxy")
    assert all(words in log.getvalue() for words in (name, f"in {failure.__name__}", "from-the-proxy"))
    assert key not in log.getvalue()


def test_a_token_in_a_path_is_not_logged_when_its_page_fails_or_is_refused(db, client, monkeypatch, log):
    monkeypatch.setattr("django.contrib.sessions.middleware.SessionMiddleware.process_response", lambda *_: 1 / 0)
    client.raise_request_exception = False
    client.handler.enforce_csrf_checks = True
    client.post(f"/link/{CANARY}?next={CANARY}")
    client.get(f"/{CANARY}", headers={"Host": CANARY, "X-Request-ID": f"{CANARY}\n"})
    assert all(words in log.getvalue() for words in ("/link/<str:token>", "ZeroDivisionError", "HTTP_HOST"))


def test_a_failed_task_a_dead_thread_and_a_warning_keep_their_values_to_themselves(log, monkeypatch):
    monkeypatch.setattr("ledger.delivery.actions.party_of", int)
    tasks.deliver.apply([CANARY])
    monkeypatch.setattr(threading, "excepthook", logs._thread_died)
    thread = threading.Thread(target=refused_twice)
    thread.start()
    thread.join()
    logging.getLogger("py.warnings").warning("%s", warnings.formatwarning(CANARY, UserWarning, "model.py", 7))
    assert all(
        words in log.getvalue() for words in ("ledger.tasks.deliver[", "A thread died", "model.py:7: UserWarning")
    )
