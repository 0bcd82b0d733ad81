"""The WSGI application: `gunicorn afterlog.wsgi`."""

import os
import threading
from importlib import import_module

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from afterlog import loading

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "afterlog.settings")

with loading.for_good():
    application = get_wsgi_application()
    # Django would import the routes in the first request, with other threads arriving while that is half done.
    import_module(settings.ROOT_URLCONF)

threading.Thread(target=import_module("ledger.pulse").beat_for_web, name="pulse", daemon=True).start()
