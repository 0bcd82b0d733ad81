"""The product's settings, cut off from the developer's own data, database and broker."""

import atexit
import os
import shutil
import tempfile

for _name in list(os.environ):
    if _name in {"DATABASE_URL", "CELERY_BROKER_URL"} or _name.startswith("AFTERLOG_"):
        del os.environ[_name]
os.environ["AFTERLOG_HOME"] = tempfile.mkdtemp(prefix="afterlog-tests-")
os.environ["AFTERLOG_ALLOWED_NETWORKS"] = "127.0.0.0/8"
atexit.register(shutil.rmtree, os.environ["AFTERLOG_HOME"], ignore_errors=True)

from afterlog.settings import *  # noqa: E402, F403

WHITENOISE_AUTOREFRESH = True  # or every test client would index the static files
