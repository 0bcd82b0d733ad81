"""The demo's shop, as a process of its own."""

import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Shop:
    url: str
    database: Path
    token: str = "shop_c0ffee5ecret7f3a91"

    def column(self, query, *values):
        with closing(sqlite3.connect(self.database)) as db:
            return [value for (value,) in db.execute(query, values)]

    def mail(self, starting):
        return self.column("SELECT subject FROM mail WHERE instr(subject, ?) = 1", starting)


@contextmanager
def running_shop(folder):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        shop = Shop(f"http://127.0.0.1:{listener.getsockname()[1]}", folder / "shop.sqlite3")
        command = [sys.executable, "-m", "afterlog.demo.shop", str(listener.fileno()), shop.database]
        env = os.environ | {"AFTERLOG_URL": "/", "SHOP_TOKEN": shop.token}
        with subprocess.Popen(command, pass_fds=[listener.fileno()], env=env) as process:
            try:
                yield shop
            finally:
                process.terminate()
