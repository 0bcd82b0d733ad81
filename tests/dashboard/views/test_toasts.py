from django.contrib.auth.models import User

from ledger import append
from ledger.accounts import members, projects, users


def test_a_live_update_leaves_a_decisions_message_for_the_next_page(db, client):
    project = projects.ensure_project("shop", "oncall")
    members.add_member(project, users.ensure_user("oncall"), "operator", "oncall")
    append.submit(project, "agent", [{"type": "start", "run": "order"}])
    client.force_login(User.objects.get(username="oncall"))
    assert client.post("/p/shop/runs/order/note", {"reason": "Looking"}).status_code in (302, 303)

    empty = '<div class="toasts" role="status"></div>'
    assert empty in client.get("/p/shop/runs/order", headers={"Afterlog-Version": "old"}).text
    assert '<div class="toasts" role="status"><p>' in client.get("/p/shop/runs/order").text
