"""The Python interface. It runs in this process and imports no Ray."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from colavision import storage
from colavision.clues.session import Session
from colavision.config import Config, load_config
from colavision.coordinator.panel import Panel
from colavision.errors import ColaError
from colavision.inputs.pictures import as_pictures
from colavision.inputs.questions import make_question, read_questions
from colavision.records import Prediction, Question


class Cola:
    """A panel that loads each model when it is first needed, and keeps it.

    >>> Cola().ask("cat.jpg", "What animal is this?", ["cat", "dog"]).prediction
    """

    def __init__(
        self,
        config: Config | storage.Location | None = None,
        *,
        coordinator: storage.Location | None = None,
        settings: dict[str, Any] | None = None,
        cache: storage.Location | None = None,
        progress: bool = False,
    ) -> None:
        """`config` is a preset or YAML file, and `settings` changes it by dotted key, as `--set` does."""
        self.config = config if isinstance(config, Config) else load_config(config, settings or {}, coordinator)
        self.panel = Panel(self.config)
        self.session = Session(self.panel.models, cache, show_progress=progress)

    def ask(self, images: Any, question: str, choices: Sequence[str] = ()) -> Prediction:
        """`images` is a path, URI, bytes or Pillow image, a list of them, or a video's path. Raises ColaError."""
        (prediction,) = self.answer([make_question(question, as_pictures(images), list(choices))])
        if prediction.error:
            raise ColaError(prediction.error)
        return prediction

    def answer(self, questions: storage.Location | Iterable[Question], **reading: Any) -> Iterator[Prediction]:
        """One prediction for each row, in order. `reading` holds the options of `read_questions`."""
        if isinstance(questions, str) or not isinstance(questions, Iterable):
            questions = read_questions(questions, **reading)
        for _, prediction in self.session.run(questions, self.panel.answer):
            assert isinstance(prediction, Prediction)  # `Panel.answer` reports errors inside it
            yield prediction
