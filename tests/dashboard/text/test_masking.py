import pytest

from dashboard.text import masking
from ledger.accounts import api_keys
from ledger.core.secret_names import MASK
from tests.support.messes import attempt, edit
from tests.support.scenes import call

BODY = "Zq7" * 12  # Tokens are put together here, so that no scanner takes this file for a leak.


@pytest.mark.parametrize(
    "template",
    [
        "sk-ant-{}",
        "sk_live_{}",
        "ghp_{}",
        "xoxb-{}",
        "eyJ{}.e30.sig",
        "Authorization: Basic {}",
        "sent Bearer {}",
        "postgres://app:{}@db/shop",
        "https://example.com/?page=2&access_token={}",
        "export AWS_SECRET_ACCESS_KEY={}",
        "password = 'two {}'",
        '{{"clientSecret": "{}"}}',
        '"{{\\"api_key\\": \\"{}\\"}}"',
        "mysql --password {}",
        "token: {} was leaked",
        "token: see{}",
        "token: see INC-4411, password: {}",
        "password: expired.{}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_in_text_is_masked_and_the_lines_stay(template):
    masked = masking.text(f"before\n{template.format(BODY)}\nafter")
    assert "Zq7" not in masked
    assert (masked[:7], masked[-6:], masked.count("\n")) == ("before\n", "\nafter", template.count("\n") + 2)


@pytest.mark.parametrize(
    "plain",
    [
        "max_tokens=400",
        "token: see INC-4411",
        "The API key and the password: Rotated.",
        "token = read_token()",
        "def login(password: str, token=token):",
        "rotate-secret:db",
        "task-force-meeting-notes",
        "the bearer instrument",
        "al_" + "0f" * 16,
        "next_page_token=abc",
    ],
)
def test_ordinary_text_is_left_alone(plain):
    assert masking.text(plain) == plain


def test_fields_are_masked_by_name_at_any_depth():
    given = {"a": [{"X-Api-Key": "k", "cvv": 123, "key": "order:4"}, {"name": "Cookie", "value": "c"}], "tokens": 9}
    shown = {"a": [{"X-Api-Key": MASK, "cvv": MASK, "key": "order:4"}, {"name": "Cookie", "value": MASK}], "tokens": 9}
    assert masking.value(given) == shown


def test_afterlogs_own_keys_are_masked():
    assert masking.text(api_keys.KEY_MARK + "0f" * 30) == MASK


def test_no_page_shows_a_secret(site, operator):
    token, named = f"ghp_{BODY}", {"password": BODY}
    undo = {"tool": "undo", "args": named}
    site.send({"type": "start", "run": "order", "title": token, "labels": {"api_key": BODY, "note": token}})
    attempt(
        site,
        "order",
        {"type": "plan", "steps": [{"step": "a", "tool": "login", "args": {"password": BODY + "x"}}]},
        *call("order", "a", "login", args=named | {"note": token}, undo=undo, result=[named], resource=token),
        {"type": "intent", **edit(".env", f"SECRET={BODY}\n", content=f"TOKEN={BODY}\n")},
        {"type": "receipt", "step": ".env", "outcome": "ok"},
        *call("order", "b", "look", effect="read", result=named, expect={"type": "array"}, group="g"),
        {"type": "receipt", "step": "c", "tool": "push", "outcome": "error", "error": f"{token} was refused"},
        {"type": "conflict", "cause": token, "sources": {"doc": token}},
        {"type": "finish", "outcome": "failed", "reason": token},
    )
    pages = ["", "runs", "runs/order/undo?scope=all", "runs/order/resume", "runs/order/note", "runs/order?step=none"]
    pages += [f"runs/order?step={step}" for step in ("a", "b", "c", ".env")]
    pages += [f"runs/order/value?step=a&part={part}" for part in ("args", "planned_args", "result", "undo")]
    for page in pages:
        shown = operator.get(f"/p/shop/{page}").text
        assert "Zq7Zq7" not in shown, page  # Three characters alone turn up in a CSRF token now and then.
        assert MASK in shown, page
