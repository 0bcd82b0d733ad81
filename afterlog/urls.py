from django.urls import include, path

from afterlog.api import api
from afterlog.health import healthz

urlpatterns = [
    path("api/v1/", api.urls),
    path("healthz", healthz, name="healthz"),
    path("", include("dashboard.urls")),
]
