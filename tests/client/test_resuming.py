import signal
from contextlib import suppress

from afterlog_client import Halted
from tests.support.waiting import wait_for


def test_a_run_that_resumes_by_itself_works_through_its_budget_one_attempt_at_a_time(log, ledger, serve):
    written = []

    @log.tool
    def write(name):
        written.append(name)

    @log.resume
    def work(run_id, brief):
        with suppress(Exception), log.run(run_id, resume="auto", budget={"steps": 2}):
            for name in "abcde":
                write(name)

    work("r", None)
    serve(log)
    ledger.reaches("completed")
    assert (written, ledger.run()["attempt"]) == (list("abcde"), 3)


def test_automatic_resumes_end_after_three_attempts_that_achieve_nothing(log, ledger, serve):
    @log.resume
    def work(run_id, brief):
        with suppress(KeyError), log.run(run_id, resume="auto"):
            raise KeyError

    work("r", None)
    serve(log)
    ledger.reaches("interrupted")
    assert (ledger.run()["attempt"], ledger.run()["needs_attention"]) == (3, True)


def test_another_process_takes_over_a_run_that_was_handed_off_and_repeats_nothing(spawn, log, ledger, serve):
    source = """
        import time
        from afterlog_client import Afterlog

        with Afterlog("tester").run("r") as run:
            run.call("write", {"name": "a"}, lambda: None)
            print("ready", flush=True)
            time.sleep(60)
    """
    written = []

    @log.resume
    def work(run_id, brief):
        with log.run(run_id) as run:
            run.result = run.brief.why
            for name in "ab":
                run.call("write", {"name": name}, lambda name=name: written.append(name))

    old = spawn(source)
    old.stdout.readline()
    old.send_signal(signal.SIGTERM)
    serve(log)
    ledger.reaches("completed")
    assert written == ["b"]
    assert "handed the run over" in ledger.events()[-1]["result"]


def test_a_chat_turn_that_was_held_is_told_its_turn_and_goes_idle_for_the_next(log, ledger, serve):
    told, sent = [], []

    @log.tool(estimate={"tokens": 500})
    def reply(text):
        sent.append(text)

    def take(turn, tokens):
        hooks = {"on_hold": told.append, "on_resume": lambda brief: told.append(brief.why)}
        with log.run("r", turn=turn, on_exit="idle", budget={"tokens": tokens}, **hooks) as run:
            try:
                reply("hello")
            except Halted:
                run.hold("no credit")

    log.resume(lambda run_id, brief: take(brief.turn, 1000))
    take("first", 0)
    assert (ledger.run()["status"], told, sent) == ("held", ["no credit"], [])
    log.release("r")
    serve(log)
    wait_for(lambda: ledger.run()["status"] == "idle")
    take("first", 1000)
    assert sent == ["hello"]
    take("second", 1000)
    assert (sent, len(told)) == (["hello", "hello"], 2)
    assert told[1].endswith("no credit.")
