"""The callbacks through which code below the CLI talks to the user."""

from collections.abc import Callable

# Shows one line about slow work, such as an image build.
Progress = Callable[[str], None]
# Asks a yes-or-no question. It returns None when there is no terminal to ask on.
Confirm = Callable[[str], bool | None]
# Asks a question of the `spec` interview, and returns the user's answer.
Interviewer = Callable[[str], str]
