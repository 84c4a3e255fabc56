"""The settings of a training run."""

from typing import Literal, Self

from pydantic import Field, model_validator

from colavision.config.models import Settings

Tuning = Literal["full", "lora", "ia3"]


class TrainSettings(Settings):
    """A setting left at None is chosen for the data and the hardware, in `training.plan`."""

    # The examples.
    validation: float = Field(0.1, ge=0, le=0.5)  # the share that is held out, by image
    subset: int | None = Field(None, ge=1)  # train on this many, drawn at random
    max_tokens: int = Field(2048, ge=1)  # a longer example is skipped, never cut

    # What is learned.
    tuning: Tuning | None = None
    lora_rank: int = Field(16, ge=1)
    optimizer: Literal["adamw", "adafactor"] = "adamw"
    learning_rate: float | None = Field(None, gt=0)
    schedule: Literal["linear", "constant"] = "linear"
    warmup: float = Field(0.05, ge=0, le=1)  # a share of the steps
    weight_decay: float = Field(0.0, ge=0)
    clip: float = Field(1.0, ge=0)  # the largest gradient norm; 0 is no limit
    dropout: bool = False  # at the model's own rate
    batch_size: int | None = Field(None, ge=1)  # examples in one step, over all workers
    epochs: int | None = Field(None, ge=1)
    max_steps: int | None = Field(None, ge=1)
    eval_steps: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0, lt=2**32)

    # How the work is laid out.
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    device: Literal["auto", "cpu", "gpu"] = "auto"
    workers: int | None = Field(None, ge=1)
    zero_stage: Literal[0, 1, 2, 3] | None = None
    offload: bool = False  # keep optimizer state, and at stage 3 the weights, in main memory
    micro_batch_size: int | None = Field(None, ge=1)  # examples in one forward pass; gradients accumulate
    gradient_checkpointing: bool = False
    checkpoint_steps: int | None = Field(None, ge=1)
    max_failures: int = Field(3, ge=0)  # restarts after a worker dies

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.optimizer == "adafactor" and (self.zero_stage or self.offload):
            raise ValueError("ZeRO flattens the tensors that Adafactor factors. Use zero_stage 0, or optimizer adamw")
        if self.offload and self.zero_stage == 0:
            raise ValueError("offload needs zero_stage 1, 2 or 3")
        return self


# These change neither what is learned nor a checkpoint's layout, so a run may resume with other values.
ADJUSTABLE = {"micro_batch_size", "gradient_checkpointing", "checkpoint_steps", "max_failures"}
