"""The WSGI application: `gunicorn afterlog.wsgi`."""

import os
import re
import threading
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from afterlog.runtime import gc_tuning, request_slots

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "afterlog.settings")

_BOUNDARY = re.compile(r';\s*boundary=(?:"[^"\\]*"|[^\s;"]*)', re.IGNORECASE)

with gc_tuning.for_good():
    _django = get_wsgi_application()
    # Django would import the routes in the first request, with other threads arriving while that is half done.
    import_module(settings.ROOT_URLCONF)
    from afterlog import shortcut

_beat = import_module("ledger.db.liveness").beat_for_web
threading.Thread(target=_beat, args=[request_slots.wait_for_one], name="pulse", daemon=True).start()


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    # Django would decode with whichever of Python's codecs a parameter names, and some raise. All here is Unicode.
    if ";" in (given := environ.get("CONTENT_TYPE", "")):
        environ["CONTENT_TYPE"] = given.partition(";")[0] + "".join(_BOUNDARY.findall(given)[:1])
    return (shortcut.application if shortcut.takes(environ) else _django)(environ, start_response)
