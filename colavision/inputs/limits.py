"""What one row or request may hold. docs/questions.md states the same figures."""

from colavision.errors import ColaError
from colavision.records import Question

MAX_QUESTION_CHARACTERS = 10_000
MAX_CHOICES = 256
MAX_CHOICE_CHARACTERS = 2_000
MAX_PICTURES = 64  # a video counts as its frames
MAX_IMAGE_BYTES = 100 * 10**6
MAX_VIDEO_BYTES = 10**9
MAX_VIDEO_SECONDS = 120  # to decode one clip
MAX_PIXELS = 150 * 10**6
MAX_FRAME_PIXELS = 40 * 10**6  # 8K
MAX_JSON_BYTES = 500 * 10**6  # one JSON document is parsed whole; the other formats stream
MAX_JSON_DEPTH = 100


def check_question(question: Question) -> None:
    """Raise ColaError unless `question` is whole and within the limits. No picture is opened."""
    text, choices = question.text, question.choices
    if not text:
        raise ColaError("The question is empty. Write one.")
    if not question.pictures:
        raise ColaError("There is no image or video. Give one.")
    _at_most(MAX_QUESTION_CHARACTERS, len(text), "The question has {:,} characters")
    _at_most(MAX_PICTURES, len(question.pictures), "There are {:,} pictures")
    if choices:
        _at_most(MAX_CHOICES, len(choices), "There are {:,} choices")
        _at_most(MAX_CHOICE_CHARACTERS, max(map(len, choices)), "A choice has {:,} characters")
        if question.answer is not None and question.answer not in choices:
            raise ColaError(
                f"The answer {question.answer!r:.200} is not among the choices {list(choices)!r:.400}. "
                "Make it one of them."
            )
    try:
        "".join((text, *choices)).encode()
    except UnicodeEncodeError:  # JSON can spell half an emoji, which tokenizers refuse
        raise ColaError("The question or a choice holds half of a Unicode character. Remove it.") from None


def _at_most(limit: int, count: int, finding: str) -> None:
    if count > limit:
        raise ColaError(f"{finding.format(count)}, and the limit is {limit:,}. Use fewer.")
