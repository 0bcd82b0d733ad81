"""One agent. Each line of standard input has a number of steps, and a pause before each. It prints their seconds.

python -m benchmarks.agent afterlog RUN [keyed | resource | apart | same | waiting:AGENTS]
python -m benchmarks.agent dbos DATABASE_URL
python -m benchmarks.agent mcp [PROXY...]
"""

import itertools
import json
import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial

_numbers = itertools.count()


def timed(step, count, pause):
    seconds = []
    for number in itertools.islice(_numbers, count):
        if pause:
            time.sleep(pause)
        began = time.perf_counter()
        step(f"{os.getpid()}-{number}")
        seconds.append(time.perf_counter() - began)
    return seconds


def serve(turn):
    for line in sys.stdin:
        print(json.dumps(turn(*json.loads(line))), flush=True)


def nothing(order):
    return {"order": order}


def afterlog(run, style=""):
    from afterlog_client import Afterlog

    log = Afterlog(agent="bench")
    for number in range(int(style.partition("waiting:")[2] or 0)):
        threading.Thread(target=wait_for_approval, args=[f"{run}-{number}"]).start()
        time.sleep(0.025)
    keyed = {"key": "order:{order}"}
    options = {"keyed": keyed, "resource": keyed | {"resource": "order:{order}"}}.get(style, {})
    guarded = log.tool(repeat="execute", **options)(nothing)

    def apart(order):
        """As when the model thinks between calls: the receipt has no intent to travel with."""
        guarded(order)
        log.flush()

    with log.run(run):
        step = {"apart": apart, "same": lambda _: guarded("7")}.get(style, guarded)
        serve(partial(timed, step))


def wait_for_approval(run):
    from afterlog_client import Afterlog, Stopped

    logging.disable(logging.WARNING)
    log = Afterlog(agent="waiting", approval_wait=600)
    with log.run(run), suppress(Stopped):
        log.tool(name="refund")(nothing)(run)


def dbos(url):
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR", "executor_id": str(os.getpid())})
    step = DBOS.step()(nothing)

    @DBOS.workflow()
    def turn(count, pause):
        return timed(step, count, pause)

    DBOS.launch()
    serve(turn)
    DBOS.destroy()


def mcp(*proxy):
    """A host on stdio, whose server has one tool that does nothing."""
    command = [*proxy, sys.executable, "-m", "benchmarks.agent", "mcp_server"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def call(order):
            params = {"name": "nothing", "arguments": {"order": order}}
            request = {"jsonrpc": "2.0", "id": order, "method": "tools/call", "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            assert json.loads(server.stdout.readline())["result"]["structuredContent"] == nothing(order)

        serve(partial(timed, call))


def mcp_server():
    for request in map(json.loads, sys.stdin):
        if request["method"] == "tools/list":
            result = {"tools": [{"name": "nothing", "inputSchema": {"type": "object"}}]}
        else:
            result = {"content": [], "structuredContent": nothing(**request["params"]["arguments"])}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


if __name__ == "__main__":
    {"afterlog": afterlog, "dbos": dbos, "mcp": mcp, "mcp_server": mcp_server}[sys.argv[1]](*sys.argv[2:])
