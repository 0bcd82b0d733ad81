"""Making and finding projects, and setting their rules."""

from django.contrib.auth.models import User
from django.db import transaction

from ledger.accounts.members import add_member
from ledger.accounts.users import check_name
from ledger.append import configure
from ledger.core.errors import BadConfiguration
from ledger.models.projects import Project, Role
from ledger.reads.context import check_trace_url


@transaction.atomic
def ensure_project(name: str, actor: str) -> Project:
    return _project(name, actor)[0]


@transaction.atomic
def create_project(name: str, founder: User) -> Project:
    project, created = _project(name, founder.username)
    if not created:
        raise BadConfiguration(f"The name {name} is taken. Choose another.")
    add_member(project, founder, Role.ADMIN, founder.username)
    return project


def project_named(name: str) -> Project:
    if project := name.isprintable() and Project.objects.filter(slug=name).first():
        return project
    known = ", ".join(Project.objects.order_by("slug").values_list("slug", flat=True)[:20])
    raise BadConfiguration(f"There is no project {name!r}. " + (f"There are: {known}." if known else "There are none."))


def _project(name: str, actor: str) -> tuple[Project, bool]:
    check_name(Project, "slug", name, "A project's name is 1 to 50 letters, digits, hyphens or underscores")
    project, created = Project.objects.get_or_create(slug=name)
    if created:
        configure(project, actor, "project_created")
    return project, created


@transaction.atomic
def set_rules(project: Project, actor: str, **rules: float | bool | str | None) -> None:
    """Sets any of the project's rules, by their fields' names, and records those that changed."""
    if template := rules.get("trace_url"):
        check_trace_url(str(template))
    stored = Project.objects.select_for_update(no_key=True).get(pk=project.pk)
    if changed := {name: value for name, value in rules.items() if getattr(stored, name) != value}:
        Project.objects.filter(pk=project.pk).update(**changed)
        configure(project, actor, "rules_set", **changed)
    project.refresh_from_db()
