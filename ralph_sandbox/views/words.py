"""Text with a tone, which each view shows in its own colours, and the plain formats that all views share."""

import time
from dataclasses import dataclass
from typing import Literal

Tone = Literal["heading", "plain", "quiet", "good", "warning", "bad"]


@dataclass(frozen=True)
class Words:
    text: str  # can have several lines
    tone: Tone = "plain"


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(at))


def clock_time(at: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(at))


def quoted(output: str) -> str:
    """Prefix each line of a command's output, so that it cannot pass for the controller's own messages."""
    return "\n".join(f"| {line}" for line in output.split("\n"))
