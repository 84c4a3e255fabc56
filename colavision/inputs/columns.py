"""Which column of a questions file holds what."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from colavision.errors import ColaError

# The first name that a file has wins, and columns with the later names are carried through like any other.
SYNONYMS = {
    "id": "id question_id qid",
    "question": "question question_text questions prompt query text",
    "image": "image image_path image_file image_filename image_name image_url img img_path photo picture",
    "images": "images image_paths image_files photos pictures",
    "video": "video video_path video_file video_url",
    "file": "file_name file file_path path url clip",
    "choices": "choices options answer_choices answer_options candidates",
    "answer": "answer correct_answer right_answer expected_answer ground_truth gt_answer correct_choice "
    "correct_option answer_index answer_idx correct_choice_idx",
    "answers": "answers direct_answers",
    "rationales": "rationales rationale",
}
PICTURE_ROLES = ("image", "images", "video", "file")

# Lists that are spread over columns: `choice 1`, `option_b`, `A`, `image2`.
_SPREAD = {"choices": re.compile(r"(?:choice|option)s?(\d+|[a-z])"), "images": re.compile(r"(?:image|img|photo)(\d+)")}
_LETTER = re.compile(r"([a-z])")


def plain(name: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


_NAMES = {role: [plain(name) for name in names.split()] for role, names in SYNONYMS.items()}


def is_column(name: str) -> bool:
    key = plain(name)
    return any(key in names for names in _NAMES.values()) or bool(_SPREAD["images"].fullmatch(key))


class Columns(NamedTuple):
    single: dict[str, str]  # by role
    spread: dict[str, list[str]]
    carried: tuple[str, ...]

    def values(self, row: dict[str, Any]) -> dict[str, Any]:
        """The row's cells by role."""
        values = {role: row[name] for role, name in self.single.items()}
        for role, names in self.spread.items():
            values[role] = [row[name] for name in names]
        return values


@lru_cache(maxsize=256)
def find_columns(names: tuple[str, ...], has_question: bool = False) -> Columns:
    """With `has_question`, the user gave one, so a column such as `text` is not taken for it."""
    by_key: dict[str, list[str]] = {}
    for name in names:
        by_key.setdefault(plain(name), []).append(name)
    single = {}
    for role, keys in _NAMES.items():
        keys = keys[:1] if role == "question" and has_question else keys
        if found := next((by_key[key] for key in keys if key in by_key), None):
            if len(found) > 1 and role not in found:
                raise ColaError(f"The columns {found[0]!r} and {found[1]!r} mean the same. Rename one.")
            single[role] = role if role in found else found[0]
    spread = {}
    if "choices" not in single:
        letters = _series(by_key, _LETTER.fullmatch)
        run = [name for place, name in enumerate(letters) if plain(name) == chr(ord("a") + place)]
        if len(choices := _series(by_key, _SPREAD["choices"].fullmatch) or run) > 1:
            spread["choices"] = choices
    if "images" not in single and (images := _series(by_key, _SPREAD["images"].fullmatch)):
        spread["images"] = [single.pop("image"), *images] if "image" in single else images
    if single.keys() & {"image", "images", "video"} or "images" in spread:
        single.pop("file", None)
    used = {*single.values(), *(name for series in spread.values() for name in series)}
    return Columns(single, spread, tuple(name for name in names if name not in used))


def _series(by_key: dict[str, list[str]], match: Callable[[str], re.Match[str] | None]) -> list[str]:
    marks = {found[1].zfill(4): names[0] for key, names in by_key.items() if (found := match(key))}
    return [marks[mark] for mark in sorted(marks)]
