"""The product's settings, cut off from the developer's own data, database and broker."""

import atexit
import os
import shutil
import tempfile

from tests.support.backend import ON_POSTGRES

for _name in list(os.environ):
    if _name in {"DATABASE_URL", "CELERY_BROKER_URL"} or _name.startswith("AFTERLOG_"):
        del os.environ[_name]
os.environ["AFTERLOG_HOME"] = tempfile.mkdtemp(prefix="afterlog-tests-")
os.environ["AFTERLOG_ALLOWED_NETWORKS"] = "127.0.0.0/8"
if ON_POSTGRES:
    os.environ["DATABASE_URL"] = "postgres://afterlog@127.0.0.1:1/afterlog"  # conftest.py starts it, and sets the port
atexit.register(shutil.rmtree, os.environ["AFTERLOG_HOME"], ignore_errors=True)

from afterlog.settings import *  # noqa: E402, F403

WHITENOISE_AUTOREFRESH = True  # or every test client would index the static files
if not ON_POSTGRES:
    # A file, as in production: a database in memory ignores the journal settings.
    DATABASES["default"]["TEST"] = {"NAME": str(AFTERLOG_HOME / "test.sqlite3")}  # noqa: F405
