"""Hides secrets from readers, by the name of their field and by their shape. The ledger keeps what was sent."""

import re
from typing import Any

from ledger.accounts.api_keys import KEY_MARK
from ledger.core.secret_names import MASK, is_secret

# Every pattern here starts at a literal or at the edge of a word, and never backtracks over an agent's text.
# The shortest lengths are below the real ones, since a title may hold only the start of a token.
_TOKEN = re.compile(
    r"""(?<![\w-])(?:
        (?:sk-(?:ant-|proj-)?|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|AIza|ya29\.)
        [\w+/=-]{12,}+
      | (?:hf_|npm_)[A-Za-z0-9]{30,}+ | pypi-AgE[\w-]++ | SG\.[\w-]{16,}+\.[\w-]++
      | (?:AKIA|ASIA)[A-Z0-9]{16}
      | eyJ[\w-]{8,}+\.[\w.-]++
    )""",
    re.VERBOSE | re.ASCII,
)
_OWN_KEY = re.compile(rf"\b{KEY_MARK}[0-9a-f]{{40,}}+")  # Longer than an idempotency key, which people need to see.
_AFTER_A_LEAD = re.compile(
    r"""( \b[Bb]earer[ ] ) (?=[a-z]{0,15}[^a-z\s.,]|[a-z]{16}) [\w.~+/=-]{8,}+
      | ( ://[^\s:/@]{0,200}+: ) [^\s/@]{1,500}+ (?=@)
      | ( hooks\.slack\.com/services/ ) [\w/]++
      | ( (?<![\w-])--(?:password|token|api-key|secret)[ ] ) [^\s-]\S*+""",
    re.VERBOSE | re.ASCII,
)
_PRIVATE_KEY = re.compile(r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----)(.*?)(?=-----END |\Z)", re.DOTALL)
# As in `NAME=`, `name: ` and `"name":`. A bare colon is left alone: keys such as `rotate-secret:db` have one.
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]{3,80}+)(?:\\?["'])?[ \t]{0,40}+(?:=(?!=)|:(?=[ \t"'\\]))[ \t]*+""")
_ASSIGNED = re.compile(
    r"""\\"(?P<escaped>[^"\\\n]*+) | "(?P<double>(?:[^"\\\n]|\\.)*+) | '(?P<single>[^'\n]*+)
      | (?:(?:Bearer|Basic|Token)[ ])?(?P<bare>[^\s"'&,;)}]++)""",
    re.VERBOSE,
)
# Source code says where a secret comes from more often than what it is, and a diff must stay readable.
_CODE = re.compile(r"[$<{]|[\w.]*+[(\[]|(?:None|null|nil|[Tt]rue|[Ff]alse|str|string|bytes)$")
# As in "token: see INC-4411". Only known words count, since a password can be any other.
_PROSE = re.compile(
    r""":[ ]+(?:
        (?:see|ask|use|check|in|on|at|from|is|was|has|not|no|the|a|an|same|still|now|will|please)[ ]
      | (?:expired|revoked|rotated|reset|changed|missing|invalid|unknown|unchanged|required|none)\.?(?:[\s,;)]|$)
    )""",
    re.VERBOSE | re.IGNORECASE,
)


def text(words: str) -> str:
    """Keeps every line where it was, so that a diff of the real text can be drawn with the masked one."""
    words = _PRIVATE_KEY.sub(lambda found: found[1] + re.sub(r"[^\r\n]+", MASK, found[2]), words)
    words = _AFTER_A_LEAD.sub(lambda found: found[found.lastindex or 0] + MASK, _assignments(words))
    return _OWN_KEY.sub(MASK, _TOKEN.sub(MASK, words))


def value(given: Any, name: str = "") -> Any:
    """A JSON value, which may be that of a field called `name`."""
    if name and is_secret(name) and given not in (None, "") and not isinstance(given, bool):
        return MASK
    if isinstance(given, dict):
        # Headers and environment variables often come as {"name": ..., "value": ...}.
        label = given.get("name", given.get("key"))
        names: dict[str, str] = {"value": label} if isinstance(label, str) else {}
        return {text(field): value(item, names.get(field) or field) for field, item in given.items()}
    if isinstance(given, list):
        return [value(item) for item in given]
    return text(given) if isinstance(given, str) else given


def _assignments(words: str) -> str:
    pieces, done = [], 0
    for name in _ASSIGNMENT.finditer(words):
        if name.end() < done or not is_secret(name[1]) or not (found := _ASSIGNED.match(words, name.end())):
            continue
        kind = found.lastgroup or ""
        start, end = found.span(kind)
        is_plain = _CODE.match(found[kind]) or found[kind] == name[1] or _PROSE.match(words, name.end(1))
        if start == end or (kind == "bare" and is_plain):
            start = end
        pieces += [words[done:start], MASK if start < end else ""]
        done = end
    return "".join(pieces) + words[done:]
