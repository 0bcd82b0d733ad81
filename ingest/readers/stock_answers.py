"""What frameworks answer in a tool's place, or add to its output, where a log keeps nothing but that text."""

import re

from afterlog_client.outcomes import Ending

# SWE-agent puts this before whatever it shows the model.
PREFIX = r"\s*(?:(?:OBSERVATION|Observation):\s*)?"
# What Codex puts before it says how a command stands.
CODEX_HEADER = r"(?:Chunk ID: \S+\n)?Wall time: [^\n]*\n"
# What OpenHands puts after it has said that.
TRAILERS = (
    r"(?:\s*\[(?:(?:Current working directory|Python interpreter): [^\n]*|Command finished with exit code -1)\])*\s*\Z"
)
TAIL = 1500  # Characters, in which the longest of the closings fits with its trailers.

_OPENINGS = {
    re.compile(PREFIX + words, re.DOTALL): ending
    for words, ending in {
        # OpenAI's Agents SDK
        r"Tool execution was not approved": Ending.REFUSED,
        r"Tool '[^']*' timed out after": Ending.TIMED_OUT,
        r"An error occurred while running the tool": Ending.ERROR,
        # SWE-agent, mini-SWE-agent, OpenHands and Terminus
        r"Your bash command contained syntax errors": Ending.REFUSED,
        r"(?:Interactive o|O)peration '.*' is not supported by this environment": Ending.REFUSED,
        r"\[?Your proposed edit has introduced new syntax error": Ending.REFUSED,
        r"No replacement was performed": Ending.REFUSED,
        r"The command '.*' was cancelled because it took more": Ending.TIMED_OUT,
        r"The last command <command>.*</command> timed out": Ending.TIMED_OUT,
        r"Previous command:\n.*\nThe previous command timed out after": Ending.TIMED_OUT,
        # Claude Code
        r"Command running in background with ID": Ending.BACKGROUND,
        r"Command was manually backgrounded": Ending.BACKGROUND,
        r"The user doesn't want to proceed with this tool use": Ending.REFUSED,
        r"<tool_use_error>": Ending.ERROR,
        # Codex
        CODEX_HEADER + "Process running with session ID": Ending.BACKGROUND,
        r"(?:Wall time: [^\n]*\n)?aborted by user": Ending.CUT_OFF,
        r"apply_patch verification failed": Ending.REFUSED,
        # LangChain and its Deep Agents
        r"User rejected the tool call for `": Ending.REFUSED,
        r"Tool call limit exceeded\. Do not": Ending.REFUSED,
        r"Tool call \S+ with id \S+ was cancelled - another message came in": Ending.CUT_OFF,
        # Pydantic AI
        r"The tool call was denied\.": Ending.REFUSED,
        r"Tool not executed - ": Ending.REFUSED,
        r"The tool call was interrupted before a result": Ending.CUT_OFF,
        # Google's ADK
        r"This tool call requires confirmation": Ending.AWAITS_APPROVAL,
        # MCP's TypeScript SDK
        r"MCP error -\d+: ": Ending.ERROR,
    }.items()
}
_CLOSINGS = {
    re.compile(words + TRAILERS): ending
    for words, ending in {
        # OpenHands
        r"\[The command has no new output after [^\n]*\]": Ending.BACKGROUND,
        r"\[The command timed out after [^\n]*\]": Ending.TIMED_OUT,
        r'" is NOT executed\. The previous command is still running[^\n]*\]': Ending.REFUSED,
        # Pydantic AI
        r"\n\nFix the errors and try again\.": Ending.ERROR,
    }.items()
}


def ending(said: str) -> Ending | None:
    """None if the words are the tool's own. After `ERROR`, the rest may yet tell of a timeout."""
    opened = (found for words, found in _OPENINGS.items() if words.match(said))
    closed = (found for words, found in _CLOSINGS.items() if words.search(said[-TAIL:]))
    return next(opened, None) or next(closed, None)
