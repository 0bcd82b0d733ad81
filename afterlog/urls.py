from django.urls import include, path

from afterlog.api import api
from ingest import traces

urlpatterns = [
    path("api/v1/", api.urls),
    path("v1/traces", traces.export, name="traces"),
    path("", include("dashboard.urls")),
]

handler400 = "dashboard.views.failures.bad_request"
handler500 = "dashboard.views.failures.server_error"
