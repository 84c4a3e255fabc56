"""A space: a small YAML file of config overrides, and the points that it spans."""

import math
import posixpath
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from colavision import storage
from colavision.config.loading import PATHS, parse_override, read_mapping
from colavision.errors import ColaError

SPACES = Path(__file__).parent
MOST_TRIALS = 1000

Values = Annotated[list[Any], Field(min_length=1)]
Distribution = Annotated[
    dict[Literal["uniform", "loguniform", "randint", "lograndint", "choice"], Values], Field(min_length=1, max_length=1)
]


class Point(NamedTuple):
    labels: dict[str, Any]  # what tells it from the others, by column
    changes: dict[str, Any]  # by dotted key


class Space(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    name: str
    about: str = ""
    config: str | None = None  # used when the command names none
    set: dict[str, Any] = {}  # in every trial
    variants: dict[str, dict[str, Any] | None] = {}
    grid: dict[str, Values] = {}
    sample: dict[str, Distribution] = {}
    samples: int = Field(8, ge=1)
    seed: int = Field(0, ge=0)
    early_stopping: bool = False

    def narrowed(self, overrides: Iterable[str] = (), axes: Iterable[str] = (), only: Sequence[str] = ()) -> Self:
        """The space after the command's --set, --grid and --variant. A setting that is fixed no longer varies."""
        fixed, added = dict(map(parse_override, overrides)), dict(map(parse_override, axes))
        if key := next((key for key, values in added.items() if not isinstance(values, list) or not values), None):
            raise ColaError(f"--grid {key} needs a list of values, such as --grid 'shots=[0, 2]'.")
        if unknown := [name for name in only if name not in self.variants]:
            raise ColaError(f"{self.name} has no variant {unknown[0]!r}. It has: {', '.join(self.variants) or 'none'}.")
        variants = {
            name: changes
            for at, (name, changes) in enumerate(self.variants.items())
            if not only or at == 0 or name in only
            if all(fixed.get(key, value) == value for key, value in (changes or {}).items())
        }
        if self.variants and not variants:
            raise ColaError(f"--set contradicts every variant of {self.name}. Leave it out, or write your own space.")
        grid = {key: values for key, values in (self.grid | added).items() if key not in fixed}
        sample = {key: drawn for key, drawn in self.sample.items() if key not in fixed | added}
        return self.model_copy(update={"set": self.set | fixed, "variants": variants, "grid": grid, "sample": sample})

    def points(self) -> list[Point]:
        """Every variant, at every point of the grid, with every draw."""
        check_count(max(len(self.variants), 1) * math.prod(map(len, self.grid.values())) * self._draw_count)
        variants = [Point({"variant": name}, changes or {}) for name, changes in self.variants.items()]
        varied = [*{key for variant in variants for key in variant.changes}, *self.grid, *self.sample]
        if twice := next((key for key in varied if varied.count(key) > 1), None):
            raise ColaError(f"{self.name} varies {twice} twice. Keep it in one of variants, grid and sample.")
        axes = [_axis(key, values) for key, values in self.grid.items()]
        points = []
        for parts in product(*filter(None, (variants, *axes, self._draws()))):
            labels, changes = dict[str, Any](), dict(self.set)
            for part in parts:
                labels |= part.labels
                changes |= part.changes
            points.append(Point(labels, changes))
        return points

    @property
    def _draw_count(self) -> int:
        return self.samples if self.sample else 1

    def _draws(self) -> list[Point]:
        """Drawn here and seeded, so that a resumed sweep has the same trials."""
        if not self.sample:
            return []
        import numpy as np
        from ray import tune

        chance = np.random.default_rng(self.seed)

        def draw(key: str) -> Any:
            ((kind, values),) = self.sample[key].items()
            if kind == "choice":
                return values[tune.randint(0, len(values)).sample(random_state=chance)]
            try:
                value = getattr(tune, kind)(*sorted(map(float, values))).sample(random_state=chance)
            except (AssertionError, TypeError, ValueError) as error:
                raise ColaError(
                    f"In {self.name}: sample.{key} needs two numbers, low and high, both above 0 on a log scale."
                ) from error
            return int(value) if kind.endswith("int") else float(f"{value:.3g}")

        draws = [{key: draw(key) for key in self.sample} for _ in range(self.samples)]
        return [Point(drawn, drawn) for drawn in draws]


def space_names() -> list[str]:
    return sorted(path.stem for path in SPACES.glob("*.yaml"))


def load_space(source: str) -> Space:
    if source not in space_names() and not source.lower().endswith((".yaml", ".yml")):
        raise ColaError(f"{source!r} is neither a YAML file nor a space. Spaces: {', '.join(space_names())}.")
    location = str(SPACES / f"{source}.yaml") if source in space_names() else storage.absolute(source)
    tree = read_mapping(location, "`grid`, `variants` or `sample`, such as `grid: {shots: [0, 2]}`")
    try:
        return Space.model_validate({"name": Path(location).stem, **_anchored("", tree, storage.parent(location))})
    except ValidationError as error:
        problem = error.errors()[0]
        known = f"no such key. A space has {', '.join(Space.model_fields)}"
        cause = known if problem["type"] == "extra_forbidden" else problem["msg"]
        raise ColaError(f"In {location}: {'.'.join(map(str, problem['loc']))}: {cause}.") from None


def check_count(trials: int) -> None:
    if trials > MOST_TRIALS:
        raise ColaError(
            f"This sweep has {trials:,} trials, and the limit is {MOST_TRIALS:,}. Use `sample`, or split it."
        )


def _axis(key: str, values: list[Any]) -> list[Point]:
    """Models and files are labelled without the owner or folder that they all share."""
    folders = {posixpath.dirname(value) if isinstance(value, str) else "" for value in values}
    shared = len(folders) == 1 and "" not in folders
    return [Point({key: posixpath.basename(value) if shared else value}, {key: value}) for value in values]


def _anchored(key: str, value: Any, folder: str) -> Any:
    """Paths are relative to the space's file, as they are in a config's."""
    if isinstance(value, dict):
        return {name: _anchored(key if name == "choice" else str(name), item, folder) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchored(key, item, folder) for item in value]
    if not isinstance(value, str) or not value:
        return value
    setting, path = key.rpartition(".")[2], storage.absolute(value, folder)
    is_model = setting in ("model", "caption_model") and (value.startswith(".") or Path(path).is_dir())
    is_config = key == "config" and value.lower().endswith((".yaml", ".yml", ".json"))
    return path if setting in PATHS or is_model or is_config else value
