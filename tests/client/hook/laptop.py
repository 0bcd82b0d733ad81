"""A temporary home, in which the installed hook is run as Claude Code runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("afterlog-hook")


class Laptop:
    def __init__(self, folder):
        self.home, self.work = folder / "home", folder / "my work"
        self.home.mkdir(parents=True)
        self.work.mkdir()
        self.settings = self.home / ".claude" / "settings.json"
        self.config = self.home / ".config" / "afterlog" / "hook.json"
        self.transcript = self.home / "r.jsonl"
        self.env = {"HOME": str(self.home), "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
        self.env["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
        self.claude = folder / "bin" / "claude"
        self.env["PATH"] = f"{self.claude.parent}:{self.env['PATH']}"
        self.has_claude("2.1.335 (Claude Code)")

    def has_claude(self, version):
        self.claude.parent.mkdir(exist_ok=True)
        self.claude.write_text(f"#!/bin/sh\necho '{version}'\n")
        self.claude.chmod(0o755)

    def run(self, *arguments, stdin=""):
        return self.shell([PROGRAM, *arguments], stdin)

    def shell(self, command, stdin=""):
        options = {"env": self.env, "cwd": self.work, "capture_output": True, "text": True, "timeout": 60}
        return subprocess.run(command, input=stdin, check=False, **options)

    def install(self, url, key, *more):
        done = self.run("install", "--url", url, "--key", key, *more)
        assert done.returncode == 0, done.stderr

    def fire(self, event, **fields):
        common = {"session_id": "r", "transcript_path": str(self.transcript), "cwd": str(self.work)}
        payload = common | {"permission_mode": "default", "hook_event_name": event} | fields
        (group,) = json.loads(self.settings.read_text())["hooks"][event]
        done = self.shell(["sh", "-c", group["hooks"][0]["command"]], json.dumps(payload))
        # Any output could be taken for a decision.
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")

    def begin(self, step, tool, agent_id=None, **args):
        call = {"tool_name": tool, "tool_input": args, "tool_use_id": step}
        call |= {"agent_id": agent_id} if agent_id else {}
        self.fire("PreToolUse", **call)
        return call

    def edit(self, step, tool, file, becomes, **args):
        call = self.begin(step, tool, **{"notebook_path" if tool == "NotebookEdit" else "file_path": str(file)}, **args)
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(becomes)
        self.fire("PostToolUse", **call, tool_response={"filePath": str(file), "success": True})

    def transcribe(self, step, content, is_error=True, **fields):
        block = {"type": "tool_result", "tool_use_id": step, "content": content, "is_error": is_error}
        with self.transcript.open("a") as file:
            print(json.dumps({"type": "user", "message": {"role": "user", "content": [block]}, **fields}), file=file)

    def waiting(self):
        return list(self.home.glob(".local/state/afterlog/spool/*/*.json"))
