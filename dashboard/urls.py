from django.urls import URLPattern, URLResolver, include, path

from dashboard.views import (
    abort_budget,
    decisions,
    erasure,
    home,
    inbox,
    incident,
    overview,
    preview,
    report,
    resource,
    run,
    runs,
    sessions,
    start,
    upload,
)
from dashboard.views.account import joining, passwords, profile, sso
from dashboard.views.audit import log, proof
from dashboard.views.gates import approvals, gates, stops
from dashboard.views.rollbacks import plan, progress
from dashboard.views.settings import alerts, executors, keys, members, project, requests, undos

of_a_run = [
    path("value", run.value, name="value"),
    path("approved", log.approved, name="approved"),
    path("export", proof.export, name="run-export"),
    path("resume", preview.resume, name="resume"),
    path("undo", preview.undo, name="undo"),
    path("repair", decisions.repair, name="repair"),
    path("probe", decisions.probe, name="probe"),
    path("pause", decisions.pause, name="pause"),
    path("close", decisions.close, name="close"),
    path("decline", decisions.decline, name="decline"),
    path("note", decisions.note, name="note"),
    path("erase", erasure.page, name="erase"),
]

of_a_project: list[URLPattern | URLResolver] = [
    path("", inbox.inbox, name="inbox"),
    path("incident", incident.incident, name="incident"),
    path("incident/approve", incident.approve, name="incident-approve"),
    path("incident/owner", incident.owner, name="incident-owner"),
    path("approvals", approvals.page, name="approvals"),
    path("approvals/decide", approvals.decide, name="approvals-decide"),
    path("gates", gates.page, name="gates"),
    path("gates/edit", gates.edit, name="gates-edit"),
    path("gates/stop", stops.make, name="gates-stop"),
    path("gates/lift", stops.lift, name="gates-lift"),
    path("rollbacks", progress.index, name="rollbacks"),
    path("rollbacks/new", plan.page, name="rollback-plan"),
    path("rollbacks/<str:name>", progress.page, name="rollback"),
    path("rollbacks/<str:name>/pause", progress.pause, name="rollback-pause"),
    path("resources/<path:name>", resource.page, name="resource"),
    path("report", report.report, name="report"),
    path("start", start.start, name="start"),
    path("start/key", start.first_key, name="first-key"),
    path("upload", upload.upload, name="upload"),
    path("overview", overview.page, name="overview"),
    path("abort-budget", abort_budget.page, name="abort-budget"),
    path("abort-budget.csv", abort_budget.export, name="abort-budget-csv"),
    path("audit", log.page, name="audit"),
    path("audit.csv", log.csv_file, name="audit-csv"),
    path("audit/verify", proof.verify, name="audit-verify"),
    path("audit/seal", proof.seal, name="audit-seal"),
    path("audit/export", proof.export, name="audit-export"),
    path("settings/alerts", alerts.alerts, name="settings-alerts"),
    path("settings/members", members.page, name="settings-members"),
    path("settings/keys", keys.page, name="settings-keys"),
    path("settings/executors", executors.page, name="settings-executors"),
    path("settings/undos", undos.page, name="settings-undos"),
    path("settings/undos/request", requests.page, name="settings-request"),
    path("settings/rules", project.rules, name="settings-rules"),
    path("settings/new-project", project.create, name="settings-new-project"),
    path("runs", runs.runs, name="runs"),
    path("runs/<str:run>", run.run_page, name="run"),
    path("runs/<str:run>/", include(of_a_run)),
]

urlpatterns = [
    path("", home.home, name="home"),
    path("sign-in", sessions.sign_in, name="sign-in"),
    path("sign-out", sessions.sign_out, name="sign-out"),
    path("link/<str:token>", sessions.link, name="link"),
    path("join/<str:token>", joining.join, name="join"),
    path("sso", sso.begin, name="sso"),
    path("sso/callback", sso.callback, name="sso-callback"),
    path("account", profile.page, name="account"),
    path("reset", passwords.forgot, name="forgot"),
    path("reset/<str:uidb64>/<str:token>", passwords.Reset.as_view(), name="reset"),
    path("p/<slug:project>/", include(of_a_project)),
]
