from django.urls import URLPattern, URLResolver, include, path

from dashboard.views import abort_budget, decisions, home, inbox, preview, run, runs, sessions, start

of_a_run = [
    path("value", run.value, name="value"),
    path("resume", preview.resume, name="resume"),
    path("undo", preview.undo, name="undo"),
    path("repair", decisions.repair, name="repair"),
    path("probe", decisions.probe, name="probe"),
    path("pause", decisions.pause, name="pause"),
    path("close", decisions.close, name="close"),
    path("note", decisions.note, name="note"),
]

of_a_project: list[URLPattern | URLResolver] = [
    path("", inbox.inbox, name="inbox"),
    path("start", start.start, name="start"),
    path("start/key", start.first_key, name="first-key"),
    path("abort-budget", abort_budget.page, name="abort-budget"),
    path("abort-budget.csv", abort_budget.export, name="abort-budget-csv"),
    path("runs", runs.runs, name="runs"),
    path("runs/<str:run>", run.run_page, name="run"),
    path("runs/<str:run>/", include(of_a_run)),
]

urlpatterns = [
    path("", home.home, name="home"),
    path("sign-in", sessions.sign_in, name="sign-in"),
    path("sign-out", sessions.sign_out, name="sign-out"),
    path("link/<str:token>", sessions.link, name="link"),
    path("p/<slug:project>/", include(of_a_project)),
]
