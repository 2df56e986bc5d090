"""The questions that the dashboard asks before it acts."""

from typing import ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.events import Key
from textual.screen import ModalScreen
from textual.widgets import Input, Static

Option = TypeVar("Option")


class ChoiceDialog(ModalScreen[Option]):
    """A question that is answered with one key. `options` maps each key to its label and its result."""

    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss")]

    def __init__(self, question: str, options: dict[str, tuple[str, Option]]) -> None:
        super().__init__()
        self._question, self._options = question, options

    def compose(self) -> ComposeResult:
        rows = [(key, wording) for key, (wording, _) in self._options.items()] + [("esc", "Go back")]
        with Vertical(classes="dialog"):
            yield Static(Text(f"{self._question}\n", "bold"))
            yield from (Static(Text.assemble((f"{key:>3}  ", "bold cyan"), text)) for key, text in rows)

    def on_key(self, event: Key) -> None:
        if event.key in self._options:
            event.stop()
            self.dismiss(self._options[event.key][1])


class NoteDialog(ModalScreen[str]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss")]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(Text("A note for the next iteration", "bold"))
            yield Input()
            yield Static(Text("enter sends it, esc goes back", "dim"))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip())
