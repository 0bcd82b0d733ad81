"""The site's root, which leads to a project."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from ledger.models import Member


@require_safe
def home(request: HttpRequest) -> HttpResponse:
    if not request.user.is_authenticated:
        return redirect("sign-in")
    member = Member.objects.filter(user=request.user).select_related("project").order_by("pk").first()
    if member is None:
        return render(request, "dashboard/no_project.html")
    return redirect("inbox", member.project.slug)
