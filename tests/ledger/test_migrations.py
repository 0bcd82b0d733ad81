from importlib import import_module

from django.apps import apps
from django.core.management import call_command

from ledger.db.sql import execute
from ledger.models import Run


def test_old_runs_are_marked_by_their_importer_and_not_by_an_agents_own_label(desk):
    sources = {
        "chat": ("import:1:ab", "openai-chat"),
        "trace": ("otlp:call:1", "otlp"),
        "hooked": ("1f", "claude-code-hook"),
        "own": ("2f", "zendesk"),
    }
    for name, (request, source) in sources.items():
        desk.observed(name).ask("mail", record=True, id=request, labels={"source": source})
    logged = Run.objects.filter(from_log=True)
    assert not logged.exists()

    import_module("ledger.migrations.0002_recorded_facts").mark_logged_runs(apps, None)

    assert set(logged.values_list("name", flat=True)) == {"chat", "trace", "hooked"}
    logged.update(from_log=False)  # Their records, unlike old ones, say that they are not.


def test_every_change_to_a_model_or_a_state_class_has_its_migration(db):
    call_command("makemigrations", "--check", "--dry-run")


def test_old_runs_get_their_count_of_reused_steps(desk):
    desk.managed("source").do("mail", key="k")
    desk.managed("reuser").ask("mail", key="k")
    Run.objects.update(reused=0)
    execute(import_module("ledger.migrations.0012_twins")._COUNT_REUSED)
    assert dict(Run.objects.values_list("name", "reused")) == {"source": 0, "reuser": 1}
