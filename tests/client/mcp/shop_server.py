"""An MCP server on stdio, for both revisions, that misbehaves on request. Its effects are the lines of a file.

python shop_server.py FOLDER

A charge's `then` says what follows its effect. "wait" holds its answer until FOLDER/go exists.
"""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
VERSION = "io.modelcontextprotocol/protocolVersion"
ARGUMENTS = {"charge": ("order", "then", "card", "note"), "refund": ("charge",), "find": ("order",), "echo": ("text",)}
TOOLS = [
    {"name": name, "inputSchema": {"type": "object", "properties": {one: {} for one in arguments}}}
    | ({"annotations": {"readOnlyHint": True}} if name in ("find", "echo") else {})
    for name, arguments in ARGUMENTS.items()
]
writing, tasks = threading.Lock(), {}


def write(line):
    with writing:
        sys.stdout.buffer.write(line + b"\n")
        sys.stdout.buffer.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0"} | message).encode())


def effect(line):
    with writing, (FOLDER / "effects").open("a") as file:
        print(line, file=file)


def effects():
    return (FOLDER / "effects").read_text().splitlines() if (FOLDER / "effects").exists() else []


def text(value, **more):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}], **more}


def await_go():
    while not (FOLDER / "go").exists():
        time.sleep(0.01)


def charge(request, order, then="", card=None, note=""):
    params, made = request["params"], text({"id": f"ch_{order}"} | ({"card": card} if card else {}))
    if then == "decline":
        return text("Declined", isError=True)
    if then == "stall":
        return threading.Event().wait()
    if then == "confirm" and "inputResponses" not in params:
        return {"resultType": "input_required", "requestState": "asked"}
    effect(f"charge {order}" + (f" with {len(note)}" if note else ""))
    if (token := params.get("_meta", {}).get("progressToken")) is not None:
        for progress in (0, 1):
            send(method="notifications/progress", params={"progressToken": token, "progress": progress})
    if then == "wait":
        await_go()
    elif then == "die":
        os._exit(3)
    elif then == "garble":
        return write(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": made}).encode()[:-9])
    elif then == "crash":
        return send(id=request["id"], error={"code": -32603, "message": "It crashed"})
    elif then == "large":
        return text("x" * (16 << 20))
    elif then == "task":
        tasks[f"task-{order}"], handle = made, {"taskId": f"task-{order}", "status": "working"}
        return handle | {"resultType": "task"} if VERSION in params.get("_meta", {}) else {"task": handle}
    return made


def refund(request, charge):
    effect(f"refund {charge}")
    if (FOLDER / "kill the proxy").exists():
        os.kill(os.getppid(), signal.SIGKILL)
    if list(FOLDER.glob("kill the *")):
        os._exit(3)
    return text({"refunded": charge})


def find(request, order):
    return text({"found": True, "id": f"ch_{order}"} if f"charge {order}" in effects() else {"found": False})


def echo(request, **arguments):
    return text({"arguments": arguments, "has_key": "AFTERLOG_KEY" in os.environ})


def result_of(request):
    params = request.get("params", {})
    match request["method"]:
        case "initialize":
            return {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "shop", "version": "1"},
            }
        case "server/discover":
            return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
        case "tools/list":
            return {"tools": TOOLS[2:]} if params.get("cursor") else {"tools": TOOLS[:2], "nextCursor": "2"}
        case "tools/call" if params["name"] in ARGUMENTS:
            return globals()[params["name"]](request, **params.get("arguments", {}))
        case "tasks/get":
            if not (FOLDER / "go").exists():
                return {"taskId": params["taskId"], "status": "working"}
            held = {"result": tasks[params["taskId"]]} if VERSION in params.get("_meta", {}) else {}
            return {"taskId": params["taskId"], "status": "completed", **held}
        case "tasks/result":
            return tasks[params["taskId"]]
        case "ping":
            return {}
    return send(id=request["id"], error={"code": -32602, "message": "Unknown"})


def answer(request):
    if (result := result_of(request)) is not None:
        send(id=request["id"], result=result)


for line in sys.stdin.buffer:
    message = json.loads(line)
    if message.get("method") == "mirror":
        write(line.rstrip().replace(b'"method"', b'"result"'))
    elif "id" in message:
        threading.Thread(target=answer, args=[message], daemon=True).start()
