"""The settings of one model, and the table of model kinds."""

from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

Precision = Literal["auto", "fp32", "bf16", "fp16", "int8"]


class Kind(NamedTuple):
    implementation: str  # imported only by the process that runs the model
    interleaved: bool = False  # takes several pictures, and exemplars, in one prompt
    instructable: bool = False  # its caption follows a request
    remote: bool = False  # holds no weights here
    int8_by_default: bool = False  # a released model of this kind has had its accuracy measured in int8
    neutral_options: tuple[str, ...] = ()  # those that change no output
    scoring_options: tuple[str, ...] = ()  # those that change scores, and no caption or answer


KINDS = {
    "blip": Kind("colavision.experts.blip.expert:Blip", int8_by_default=True, scoring_options=("check_weight",)),
    "chat": Kind(
        "colavision.experts.chat.expert:ChatExpert", interleaved=True, instructable=True, int8_by_default=True
    ),
    "ofa": Kind("colavision.experts.ofa.expert:Ofa"),
    "instructblip": Kind("colavision.experts.instructblip:InstructBlip"),
    "mmicl": Kind("colavision.mmicl.expert:MmiclExpert", interleaved=True),
    "endpoint": Kind(
        "colavision.experts.endpoint:Endpoint",
        interleaved=True,
        instructable=True,
        remote=True,
        neutral_options=("concurrency", "timeout", "retries", "api_key_env"),
    ),
    "language": Kind("colavision.coordinator.language:LanguageModel", int8_by_default=True),
    "matcher": Kind("colavision.coordinator.matcher:Matcher"),
}


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelSpec(Settings):
    kind: str  # a key of KINDS, or `package.module:Class`
    model: str = ""  # a Hugging Face name, `name@revision`, or a folder
    caption_model: str | None = None  # for experts that caption with other weights
    captions: bool = True  # false leaves this expert's caption out
    precision: Precision | None = None  # None follows `Config.precision`
    answer_tokens: int = Field(16, ge=1)
    caption_tokens: int = Field(30, ge=1)
    beams: int = Field(1, ge=1)
    top_k: int | None = Field(None, ge=1)  # sample from this many tokens; None is greedy
    seed: int = 0
    options: dict[str, Any] = {}  # keyword arguments of the kind's class

    # Placement, which changes no output.
    batch_size: int = Field(32, ge=1)  # questions
    gpus: float | None = Field(None, ge=0)  # for each replica; None shares what the cluster has
    cpus: float | None = Field(None, gt=0)
    replicas: int | None = Field(None, ge=1)  # at most; None fills the cluster

    @field_validator("kind")
    @classmethod
    def _known_kind(cls, kind: str) -> str:
        if kind not in KINDS and ":" not in kind:
            raise ValueError(f"{kind!r} is neither `package.module:Class` nor one of {', '.join(KINDS)}")
        return kind

    @field_validator("gpus")
    @classmethod
    def _whole_or_fraction(cls, gpus: float | None) -> float | None:
        if gpus and gpus > 1 and gpus != int(gpus):
            raise ValueError("above 1, it must be a whole number")
        return gpus

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.caption_model and self.kind in KINDS and self.kind != "blip":
            raise ValueError("only kind blip takes a `caption_model`")
        return self

    @property
    def traits(self) -> Kind:
        return KINDS.get(self.kind) or Kind(self.kind)


PLACEMENT = {"batch_size", "gpus", "cpus", "replicas"}
