import threading

from afterlog_client.executor import pull


class Impatient(threading.Event):
    """Notes each pause and does not make it. `then` has what to do, by the number of pauses so far."""

    def __init__(self):
        super().__init__()
        self.pauses, self.then = [], {}

    def wait(self, timeout=None):
        self.pauses.append(timeout)
        self.then.get(len(self.pauses), lambda: None)()


def test_an_idle_executor_asks_less_often_until_it_is_given_an_undo(log, ledger, monkeypatch):
    monkeypatch.setattr(pull, "IDLE_AFTER", 3)
    undone = []

    @log.tool
    def charge():
        return "ch_1"

    @charge.undo
    def refund(step):
        undone.append(step.result)

    with log.run("r"):
        charge()
    stop = Impatient()
    stop.then = {5: lambda: ledger.approve("compensate"), 7: stop.set}
    log.serve(stop=stop)
    assert stop.pauses[:3] == [0.5] * 3
    assert all(1.5 <= pause <= 2 for pause in stop.pauses[3:5])
    assert stop.pauses[5:] == [0.05, 0.1]
    assert undone == ["ch_1"]
