"""Decides which step answers a request. No I/O and no locking.

A request continues the conversation whose number is in the id of the tool call that it answers, so any
number of clients can interleave. A request with new text from the user opens a conversation, whether or
not it also holds older messages.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ralph_sandbox.demo.request import Request
from ralph_sandbox.demo.script import Cut, Delegate, Fail, Hang, Say, Step, Tool

Steps = Sequence[Step]
ByPrompt = Mapping[str, Sequence[Steps]]
Picker = Callable[[str, int], Steps]

_CALL_ID = re.compile(r"toolu_scripted_(\d+)_\d+")
_SUMMARY = re.compile(r"A summary of scripted conversation (\d+)\.")
_ASKS_FOR_SUMMARY = "create a detailed summary of the conversation"
_TOOLS_WITH_TEXT = ("Skill", "ToolSearch")  # their results come with text that looks like the user's
_OUT_OF_STEPS = Say("The script has no more steps.")


@dataclass
class _Conversation:
    number: int
    steps: deque[Step]
    track: str = ""  # the key of the script that it follows, or else its prompt
    opener: object = None  # equal for a request and its retries
    last: Step | None = None
    answered: bool = False  # it has had a step other than Fail or Cut
    steps_taken: int = 0
    failing_until: float = 0.0


class ScriptPlayer:
    def __init__(self, script: ByPrompt | Picker, aside: Step) -> None:
        self.prompts: list[str] = []
        self.tool_results: list[str] = []
        self._script = script
        self._aside = aside
        self._conversations: list[_Conversation] = []
        self._opened: Counter[str] = Counter()
        self._unanswered: dict[str, _Conversation] = {}
        self._delegated: dict[str, Steps] = {}
        self._seen_results: set[str] = set()
        self._seen_tools = False

    def answer(self, request: Request) -> tuple[Step, str]:
        """Returns the step that answers the request, and the id for its tool call."""
        self._seen_tools |= bool(request.tools)
        if self._seen_tools and not any("input_schema" in tool for tool in request.body.get("tools", [])):
            return self._aside, "toolu_aside"
        for result in request.tool_results:
            if result.call_id not in self._seen_results:
                self._seen_results.add(result.call_id)
                self.tool_results.append(result.text)
        conversation = self._continued(request)
        if _ASKS_FOR_SUMMARY in request.prompt:
            summary = (
                f"A summary of scripted conversation {conversation.number}." if conversation else "None."
            )
            return Say(f"<summary>{summary}</summary>"), ""
        conversation = conversation or self._open(request)
        step = self._advance(conversation, request.clock)
        return step, f"toolu_scripted_{conversation.number}_{conversation.steps_taken}"

    def _continued(self, request: Request) -> _Conversation | None:
        prompt, results = request.prompt, request.tool_results
        summary = _SUMMARY.search(prompt)
        found = summary or (_CALL_ID.fullmatch(results[-1].call_id) if results else None)
        if not found or int(found[1]) >= len(self._conversations):
            return None
        conversation = self._conversations[int(found[1])]
        from_tool = isinstance(conversation.last, Tool) and conversation.last.name in _TOOLS_WITH_TEXT
        return conversation if summary or from_tool or not prompt or _ASKS_FOR_SUMMARY in prompt else None

    def _open(self, request: Request) -> _Conversation:
        prompt = request.prompt
        session = request.headers.get("x-claude-code-session-id")
        opener = (session, len(request.messages)) if session else object()
        track = self._track(prompt)
        waiting = self._unanswered.get(track)
        if waiting and waiting.opener == opener:
            return waiting
        if prompt not in self._delegated:
            self.prompts.append(prompt)
        if waiting and (waiting.steps or request.clock < waiting.failing_until):
            waiting.opener = opener
            return waiting
        steps = deque(step for step in self._steps(prompt, track) for _ in range(getattr(step, "times", 1)))
        conversation = _Conversation(len(self._conversations), steps, track, opener)
        self._conversations.append(conversation)
        return conversation

    def _track(self, prompt: str) -> str:
        if callable(self._script) or prompt in self._delegated:
            return prompt
        return max((key for key in self._script if key in prompt), key=len, default=prompt)

    def _steps(self, prompt: str, track: str) -> Steps:
        if prompt in self._delegated:
            return self._delegated[prompt]
        if callable(self._script):
            return self._script(prompt, len(self.prompts))
        iterations = self._script.get(track) or [[Fail(400, "No script matches this prompt.")]]
        self._opened[track] += 1
        return iterations[min(self._opened[track], len(iterations)) - 1]

    def _advance(self, conversation: _Conversation, now: float) -> Step:
        if conversation.last and now < conversation.failing_until:
            step = conversation.last
        elif conversation.steps:
            step = conversation.steps.popleft()
            conversation.failing_until = now + step.lasts if isinstance(step, Fail) else 0.0
        else:
            step = conversation.last if isinstance(conversation.last, Fail | Cut | Hang) else _OUT_OF_STEPS
        conversation.last = step
        conversation.steps_taken += 1
        if not conversation.answered:
            if isinstance(step, Fail | Cut):
                self._unanswered[conversation.track] = conversation
            else:
                conversation.answered = True
                self._unanswered.pop(conversation.track, None)
        if isinstance(step, Delegate):
            self._delegated[step.prompt] = step.steps
        return step
