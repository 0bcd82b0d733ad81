"""Real agents die under a real server, which has the default settings for alerts."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.receivers import Hook
from tests.support.smtp import Mailbox
from tests.support.waiting import wait_for

MID_CHARGE = {f"order-{number}" for number in (31, 38, 45, 52, 59)}
# Sixty processes, a quarter of a second apart. Each is killed, in its charge if it is named, and else before it.
FLEET = """
import os, signal, sys, time
from afterlog_client import Afterlog

def work(name):
    log = Afterlog(agent="billing")

    @log.tool(effect="irreversible")
    def charge(order):
        os.kill(os.getpid(), signal.SIGKILL)

    with log.run(name, lease=3):
        if name in sys.argv:
            charge(name)
        os.kill(os.getpid(), signal.SIGKILL)

for number in range(60):
    if not os.fork():
        work(f"order-{number}")
    time.sleep(0.25)
assert all(os.wait()[1] == signal.SIGKILL for _ in range(60))
"""


@pytest.mark.extended
def test_sixty_runs_that_die_over_fifteen_seconds_end_in_the_right_count_and_the_five_in_doubt(start_server):
    server = start_server(AFTERLOG_ALERT_GATHER="", AFTERLOG_ACTION_BACKOFF="")
    project = server.new_project()
    with Hook() as hook, Mailbox() as mailbox:
        for channel in (hook, mailbox):
            server.quick_cli("alert", "add", "--project", project.name, "--url", channel.url)
        env = os.environ | {"AFTERLOG_URL": server.url, "AFTERLOG_KEY": project.keys["agent"]}
        subprocess.run([sys.executable, "-c", FLEET, *MID_CHARGE], env=env, check=True)

        def heard():
            posts = [(post["title"], post["message"]) for post in hook.messages]
            return posts, [(mail["Subject"], mail.get_content()) for mail in mailbox.messages]

        wait_for(lambda: all(told and "60 runs" in told[-1][0] for told in heard()), timeout=200)

    for told in heard():
        title, text = told[-1]
        assert title.endswith("60 runs of billing went silent")
        assert "5 have an effect that is unknown or disputed, and 55 can be resumed" in text
        assert set(re.findall(r"order-\d+", text)) == MID_CHARGE
        assert len(told) <= 2  # A busy machine may spread the wave so that it takes a follow-up.
    assert mailbox.recipients[-1] == ["oncall@example.com"]
