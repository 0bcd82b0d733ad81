from django.urls import include, path

from afterlog.api import api
from afterlog.health import healthz
from ingest import traces

urlpatterns = [
    path("api/v1/", api.urls),
    path("v1/traces", traces.export, name="traces"),
    path("healthz", healthz, name="healthz"),
    path("", include("dashboard.urls")),
]
