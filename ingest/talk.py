"""What a user and a model said before a call, whatever log or trace it is read from."""

import re
from dataclasses import dataclass, replace

from ledger.core.json_text import Json
from ledger.core.protocol.context import cut

# What Claude Code and Codex tell the model in the user's name.
_HARNESS = re.compile(
    r"""^[ \t]*<(
        system-reminder | task-notification | user-prompt-submit-hook | ide_\w+ | local-command-\w+ | bash-\w+
      | environment_context | user_instructions | turn_aborted | user_shell_command | subagent_notification | skill
    )>.*?(?:</\1>|\Z) | ^\[Request[ ]interrupted[ ]by[ ]user[\w ]*\]""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class Talk:
    asked: str = ""
    said: str = ""
    thought: str = ""

    def after_user(self, text: str) -> "Talk":
        own = _HARNESS.sub("", text).strip()
        return Talk(cut(own)) if own else self

    def after_model(self, said: str = "", thought: str = "") -> "Talk":
        return replace(self, said=_joined(self.said, said), thought=_joined(self.thought, thought))

    def after_result(self) -> "Talk":
        """What the model had said was about the call that is now answered."""
        return Talk(self.asked)

    @property
    def context(self) -> Json:
        """Its reasoning stands in where the model said nothing."""
        messages = {"user_message": self.asked, "model_message": self.said or self.thought}
        return {name: text for name, text in messages.items() if text}


def _joined(earlier: str, more: str) -> str:
    return cut(f"{earlier}\n\n{more.strip()}".strip())
