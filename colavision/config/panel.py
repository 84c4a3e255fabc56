"""The settings of a whole panel: its experts, its coordinator and how they are combined."""

from typing import Literal, Self

from pydantic import Field, model_validator

from colavision.config.models import ModelSpec, Precision, Settings
from colavision.config.serving import ServeSettings
from colavision.config.training import TrainSettings

COORDINATOR = "coordinator"
MATCHER = "matcher"

Labels = Literal["none", "captions", "answers"]
Form = Literal["choices", "yes/no", "open"]


class Template(Settings):
    """What the coordinator's prompt holds. The defaults are the paper's."""

    captions: bool = True
    aimed_captions: bool = False  # on a multiple-choice question, a chat model says what it sees of the answer
    answers: bool = True
    scores: bool = False  # each expert's scored pick and how sure it is
    caption_labels: bool = True
    answer_labels: bool = True
    describe_experts: bool = True
    rationale: bool = False
    perturb: Labels = "none"  # swap these labels on half the questions, in training too


class Pool(Settings):
    """How method `pool` weighs its signals. `colavision calibrate` fits it."""

    settle_at: float = Field(1.0, ge=0, le=1)  # a row this sure skips the later experts; at 1 none does
    second_opinion: bool = True  # also ask the coordinator without the experts' picks, which it tends to repeat
    cross_check: bool = False  # on an open question, each expert also scores the answers of those before it
    fitted_for: list[str] = []  # each expert's name and model
    weights: dict[Form, list[dict[str, float]]] = {}  # by signal, for the stage that ends with each expert


class Config(Settings):
    name: str = "custom"
    experts: dict[str, ModelSpec] = Field(min_length=1)  # the coordinator calls them by these names
    coordinator: ModelSpec | None = None
    matcher: ModelSpec = ModelSpec(kind="matcher", model="sentence-transformers/all-mpnet-base-v2", batch_size=256)
    method: Literal["pool", "cola", "average", "vote", "direct"] = "cola"
    template: Template = Template()
    pool: Pool = Pool()
    swap: Labels = "none"  # swap these labels when answering, but not in training
    shots: int = Field(0, ge=0)
    exemplars: str | None = None  # a file of labelled questions
    exemplars_dataset: str | None = None  # as --dataset and --images, for that file
    exemplars_images: str | None = None
    seed: int = 0
    precision: Precision = "auto"
    min_confidence: float | None = Field(None, ge=0, le=1)
    train: TrainSettings = TrainSettings()
    serve: ServeSettings = ServeSettings()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if taken := {COORDINATOR, MATCHER} & set(self.experts):
            raise ValueError(f"an expert cannot be named {taken.pop()!r}")
        if self.method in ("pool", "cola") and self.coordinator is None:
            raise ValueError(f"method {self.method} needs a `coordinator`")
        if self.method == "direct" and len(self.experts) > 1:
            raise ValueError(f"method direct takes one expert, but there are {', '.join(self.experts)}")
        if self.shots and not self.exemplars:
            raise ValueError("`shots` needs `exemplars`, a file of labelled questions")
        return self

    @property
    def models(self) -> dict[str, ModelSpec]:
        """Every model that this panel may call, by the name that calls use."""
        specs = dict(self.experts)
        if self.coordinator and self.method in ("pool", "cola"):
            specs[COORDINATOR] = self.coordinator
        specs[MATCHER] = self.matcher
        return {
            name: spec.model_copy(update={"precision": spec.precision or self.precision})
            for name, spec in specs.items()
        }
