"""Who is in the project, in what role, and who has been invited."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect

from dashboard.auth.access import ADMINS, FORM, READERS, MemberRequest, project_page
from dashboard.sending import stale
from dashboard.views.settings.changes import posted, respond, submit
from ledger.accounts import invitations, members
from ledger.models import Role


class Invite(forms.Form):
    label = forms.CharField(label="Who is it for?", max_length=100, help_text="A reminder for admins. No mail is sent.")
    role = forms.ChoiceField(choices=[(role.value, role.label) for role in READERS], initial=Role.OPERATOR)


@project_page(ADMINS, FORM)
def page(request: MemberRequest) -> HttpResponse:
    project, actor = request.member.project, request.user.get_username()

    def set_role() -> str:
        name, role = posted(request, "user"), posted(request, "role")
        roles = project.members.filter(user__username=name).values_list("role", flat=True)
        with stale.refusing(request, lambda: {"role": roles.first()}):
            members.change_role(project, name, role, actor)
        return f"{name} now has the role {role}."

    def remove() -> str:
        name = posted(request, "user")
        members.remove_member(project, name, actor)
        return f"{name} was removed, and their keys were revoked."

    def withdraw() -> str:
        number = posted(request, "invitation")
        invitations.withdraw(project, int(number) if number.isdecimal() and len(number) < 19 else 0, actor)
        return "The invitation was withdrawn."

    response = respond(
        request,
        "dashboard/settings/members.html",
        lambda: {
            "members": project.members.select_related("user").order_by("user__username"),
            "invitations": invitations.waiting(project),
            "roles": READERS,
            "form": Invite(),
        },
        role=set_role,
        remove=remove,
        withdraw=withdraw,
        invite=lambda: submit(
            Invite(request.POST), lambda role, label: {"secret": invitations.invite(request.member, role, label)}
        ),
    )
    stepped_down = not project.members.filter(pk=request.member.pk, role=Role.ADMIN).exists()
    return redirect("home") if stepped_down else response
