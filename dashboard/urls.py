from django.urls import path

from dashboard.views import sessions

urlpatterns = [
    path("sign-in", sessions.sign_in, name="sign-in"),
    path("sign-out", sessions.sign_out, name="sign-out"),
    path("link/<str:token>", sessions.link, name="link"),
]
