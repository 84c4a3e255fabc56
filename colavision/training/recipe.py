"""What the training loop needs to know about a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from colavision.config.training import Tuning

Row = dict[str, Any]  # one row of the Parquet data, as plain Python values
IGNORED = -100  # a label that carries no loss


class Recipe(ABC):
    """A recipe is pickled to every worker, so it holds names and settings, and loads things only when asked.

    It is written for one device. The loop adds DeepSpeed, precision, accumulation, checkpoints and validation.
    Any method but `loss` may raise ColaError, which stops the run with that message.
    """

    @property
    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """JSON values, by the names that users know. A run refuses to resume if one has changed."""

    @property
    @abstractmethod
    def learning_rates(self) -> Mapping[Tuning, float]:
        """The default rate for each tuning that this recipe offers. "full" trains what `build` leaves trainable."""

    @abstractmethod
    def build(self, dtype: torch.dtype) -> nn.Module:
        """The starting model, on the CPU, with `requires_grad` on the parameters to train and on no others."""

    def adapt(self, model: nn.Module, tuning: Tuning, lora_rank: int) -> nn.Module:
        """`model`, frozen, with an adapter. Only a recipe that offers a tuning besides "full" needs this."""
        raise NotImplementedError

    @abstractmethod
    def length(self, row: Row) -> int:
        """Roughly how many tokens the row takes. Rows of like length share a forward pass."""

    @abstractmethod
    def collate(self, rows: Sequence[Row]) -> dict[str, Any]:
        """One batch. The loop moves its tensors to the device, and casts floating ones to the model's dtype."""

    @abstractmethod
    def loss(self, model: nn.Module, batch: dict[str, Any]) -> Tensor:
        """One loss for each row; see `answer_loss`. Under ZeRO-3 every batch must call the same modules in order."""

    @abstractmethod
    def export(self, model: nn.Module, folder: Path) -> None:
        """Save into an empty local folder. `model` is newly built, whole, and holds the best trained weights."""


def answer_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Each row's mean cross-entropy over its labelled tokens. `logits[row, i]` predicts `labels[row, i]`."""
    losses = nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="none")
    return losses.view_as(labels).sum(1) / (labels != IGNORED).sum(1)
