"""Ordinary programs, in which a call could be taken for another."""

import multiprocessing
import threading
from contextlib import suppress
from typing import Literal

import pytest
from pydantic import BaseModel, SecretStr

from afterlog_client import Stopped
from tests.support.manual import ROOT

FIRST_CLIENT = {"PYTHONPATH": str(ROOT / "tests/released/client-1.zip")}


class Approved(BaseModel):
    code: str = ""


class Declined(BaseModel, strict=True):
    code: str = ""
    reasons: tuple[Literal["funds", "fraud"], ...] = ()


class Login(BaseModel):
    user: str
    password: SecretStr


def crash_and_resume(log, ledger, first, second=None):
    with suppress(KeyError), log.run("r"):
        first()
        raise KeyError
    ledger.approve("resume")
    with log.run("r") as run:
        return (second or first)(), run


def test_equal_calls_on_other_objects_are_refused_until_they_have_a_scope(log):
    class Account:
        balance = 0

        @log.tool
        def credit(self, amount):
            self.balance += amount

    accounts = [Account(), Account(), Account()]
    with log.run("r") as run:
        for number, account in enumerate(accounts):
            with run.scope(number):
                account.credit(500)
        accounts[0].credit(1)
        with pytest.raises(Stopped, match="repeated"):
            accounts[1].credit(1)
    assert [account.balance for account in accounts] == [501, 500, 500]


def test_a_second_tool_under_one_name_is_refused(log):
    class Email:
        @log.tool
        def send(self, text):
            return "email"

    with pytest.raises(TypeError, match="name="):

        class Sms:
            @log.tool
            def send(self, text):
                return "sms"


def test_a_number_is_the_same_as_a_float_in_arguments_and_in_a_key(log, ledger):
    made = []
    charge = log.tool(name="charge")(lambda amount: made.append("charge"))
    tip = log.tool(name="tip", key="tip:{amount}")(lambda amount: made.append("tip"))
    crash_and_resume(log, ledger, lambda: (charge(100), tip(5)), lambda: (charge(100.0), tip(5.0)))
    assert made == ["charge", "tip"]


def test_a_set_in_a_model_is_the_same_in_every_process(spawn, ledger):
    source = """
        import sys
        from pydantic import BaseModel
        from afterlog_client import Afterlog

        class Tags(BaseModel):
            names: list[set[str]]

        with Afterlog().run("r") as run:
            run.call("tag", {"tags": Tags(names=[set("abcdefgh")])}, lambda: print("tagged"))
            assert sys.argv[1:]
    """
    assert spawn(source, PYTHONHASHSEED="1").communicate()[0] == "tagged\n"
    ledger.approve("resume")
    assert spawn(source, "finish", PYTHONHASHSEED="2").communicate()[0] == ""
    assert ledger.run()["status"] == "completed"


def test_a_call_inside_each_of_two_writes_is_made_for_each(log, ledger):
    made = []
    restart = log.tool(name="restart")(made.append)
    deploy = log.tool(name="deploy")(lambda version: restart("web"))
    crash_and_resume(log, ledger, lambda: deploy(1), lambda: (deploy(1), deploy(2)))
    assert made == ["web", "web"]


def test_none_cannot_be_part_of_a_key(log):
    reply = log.tool(name="reply", key="reply:{ticket}")(lambda ticket=None: pytest.fail("It was executed."))
    with log.run("r"), pytest.raises(TypeError, match="None"):
        reply()


def test_secrets_tell_calls_apart_and_never_come_back_as_asterisks(log, ledger):
    made = []

    @log.tool
    def sign_up(login: Login) -> Login:
        made.append(login.password.get_secret_value())
        return login

    results, _ = crash_and_resume(
        log, ledger, lambda: [sign_up(Login(user="a", password=one)) for one in ("pw-1", "pw-2")]
    )
    assert (made, results) == (["pw-1", "pw-2"], [None, None])
    assert "pw-1" not in str(ledger.events())


@pytest.mark.parametrize("result", [Declined(), Approved(), Declined(reasons=("funds",))], ids=repr)
def test_a_stored_result_equals_what_the_tool_returned(log, ledger, result):
    @log.tool
    def charge() -> Approved | Declined:
        return result

    again, _ = crash_and_resume(log, ledger, charge)
    assert (again, again is result) == (result, False)


def test_an_object_is_left_out_of_the_comparison_under_a_key(log):
    @log.tool(key="charge:{order}")
    def charge(connection, order) -> int:
        return id(connection)

    results = []
    for name, connection in {"first": threading.Lock(), "second": threading.Lock()}.items():
        with log.run(name):
            results.append(charge(connection, "7"))
    assert results[0] == results[1]


def test_a_forked_pool_makes_each_call_once_and_gets_its_own_result(spawn, ledger, tmp_path):
    source = """
        import multiprocessing
        from afterlog_client import Afterlog

        log = Afterlog()

        @log.tool(key="charge:{order}")
        def charge(order: int) -> int:
            with open("charges", "a") as charges:
                print(order, file=charges)
            return order

        with log.run("r"):
            charge(0)
            with multiprocessing.get_context("fork").Pool(4) as pool:
                assert pool.map(charge, range(40), chunksize=1) == list(range(40))
    """
    assert spawn(source).wait() == 0
    assert sorted(map(int, (tmp_path / "charges").read_text().split())) == list(range(40))
    assert (ledger.states(), ledger.run()["status"]) == (["committed"] * 40, "completed")


SWITCHES = """
    import sys
    from afterlog_client import Afterlog

    log = Afterlog()
    switch = log.tool(name="switch")(lambda to: print(to))
    charge = log.tool(name="charge", key="charge:{order}")(lambda order: print("charge"))
    mail = log.tool(name="mail", effect="irreversible", redact=["token"])(lambda token: print("mail"))
    ship = log.tool(name="ship")(lambda order: print("ship"))
    calls = [(switch, "on"), (charge, 7), (switch, "off"), (mail, "t0ken"), (switch, "on"), (ship, 7)]

    with log.run("r", turn="message-1") as run:
        run.plan([charge.step(7), ship.step(7)])
        for tool, argument in calls[: int(sys.argv[1])]:
            tool(argument)
        assert int(sys.argv[1]) == len(calls)
"""


@pytest.mark.parametrize("second", [FIRST_CLIENT, {}], ids=["the same client", "today's client"])
@pytest.mark.parametrize("made", [2, 5])
def test_a_run_that_the_first_releases_client_left_is_resumed_with_no_repeat(spawn, ledger, made, second):
    before = spawn(SWITCHES, str(made), **FIRST_CLIENT).communicate()[0]
    assert all("step" in event["content"] for event in ledger.events() if event["type"] == "intent")
    ledger.approve("resume")
    after = spawn(SWITCHES, "6", **second).communicate()[0]
    assert (before + after).split() == ["on", "charge", "off", "mail", "on", "ship"]
    assert (ledger.states(), ledger.run()["status"]) == (["committed"] * 6, "completed")


def test_a_secret_cannot_name_a_scope(log):
    with log.run("r") as run, pytest.raises(TypeError, match="secret"):
        run.scope(SecretStr("4821"))


def test_a_model_in_a_key_has_the_text_that_the_first_release_gave_it(log):
    class Reference(BaseModel):
        order: int

    charge = log.tool(name="charge", key="charge:{reference}")(lambda reference: None)
    assert charge.step(Reference(order=7)).key == "charge:order=7"


def test_a_stop_in_a_forked_pool_reaches_its_parent(log):
    @log.tool
    def pay():
        raise TimeoutError

    def retry(told):
        try:
            with suppress(TimeoutError):
                pay()
            pay()
        except Exception as error:  # noqa: BLE001 - all that a pool's worker catches
            told.put(error)

    fork = multiprocessing.get_context("fork")
    with log.run("r"):
        child = fork.Process(target=retry, args=(told := fork.SimpleQueue(),))
        child.start()
        child.join()
    assert (child.exitcode, told.empty() or told.get().reason) == (0, "orphaned")
