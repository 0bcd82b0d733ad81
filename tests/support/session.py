"""A signed-in HTTP session on a real server, which can post forms."""

import requests


def signed_in(project, role):
    session = requests.Session()
    session.trust_env = False
    session.get(project.link(role), allow_redirects=False, timeout=60)
    session.headers["X-CSRFToken"] = session.cookies["afterlog_csrf"]
    return session
