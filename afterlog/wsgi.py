"""The WSGI application: `gunicorn afterlog.wsgi`."""

import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "afterlog.settings")

application = get_wsgi_application()
