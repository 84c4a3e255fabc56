"""A recipe's model inside the DeepSpeed engine."""

import logging
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from transformers import Adafactor, PreTrainedModel
from transformers.activations import NewGELUActivation

from colavision.config.training import TrainSettings
from colavision.errors import SetupError
from colavision.models.attention import use_quickest_attention
from colavision.models.packing import tune_allocator
from colavision.training.plan import Plan
from colavision.training.recipe import Recipe

_TAG = "engine"


class Engine:
    """Every worker must call the same methods in the same order."""

    def __init__(
        self, recipe: Recipe, model: nn.Module, settings: TrainSettings, plan: Plan, device: torch.device
    ) -> None:
        self._deepspeed = _import_deepspeed()
        self._device, self._dtype = device, torch.bfloat16 if plan.precision == "bf16" else torch.float32
        _prepare(model, settings, device)
        self._trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        weights = list(self._trained.values())
        common = {"lr": plan.learning_rate, "weight_decay": settings.weight_decay}
        if settings.optimizer == "adafactor":
            # Steps are relative to each tensor's size, as in the Cola authors' code. LoRA's zeros would never move.
            optimizer = Adafactor(weights, relative_step=False, scale_parameter=plan.tuning == "full", **common)
        else:  # torch's own, since DeepSpeed's Adam needs a compiler
            optimizer = torch.optim.AdamW(weights, fused=True, **common)
        config = deepspeed_config(settings, plan, pin_memory=device.type == "cuda")
        self._engine, *_ = self._deepspeed.initialize(model=_Loss(recipe, model), optimizer=optimizer, config=config)
        if plan.zero_stage == 0 and dist.get_world_size() == 1:  # it would copy every gradient, to average it with none
            self._engine.enable_backward_allreduce = False

    def losses(self, batch: dict[str, Any], training: bool) -> Tensor:
        """One for each row."""
        self._engine.train(training)
        with torch.set_grad_enabled(training):
            return self._engine({key: self._place(value) for key, value in batch.items()})

    def backward(self, loss: Tensor) -> None:
        self._engine.backward(loss * dist.get_world_size())  # DeepSpeed averages over workers, and we want the sum

    def step(self, learning_rate: float) -> bool:
        """False if DeepSpeed skipped the step because a gradient was not finite."""
        for group in self._engine.optimizer.param_groups:
            group["lr"] = learning_rate
        self._engine.step()
        return self._engine.was_step_applied()

    def save(self, folder: Path) -> None:
        """This worker's part of a checkpoint. `load` needs all the parts in one folder."""
        (folder / _TAG).mkdir()
        self._engine.save_checkpoint(str(folder), _TAG, save_latest=False, exclude_frozen_parameters=True)

    def load(self, folder: Path) -> None:
        if self._engine.load_checkpoint(str(folder), _TAG, load_module_strict=False)[0] is None:
            raise SetupError("The last checkpoint is incomplete. Choose another --out to start again.")

    def trained_weights(self) -> dict[str, Tensor]:
        """Whole tensors on the first worker, gathered one at a time; nothing on the others."""
        weights = {}
        for name, weight in self._trained.items():
            with self._deepspeed.zero.GatheredParameters(weight):
                if dist.get_rank() == 0:
                    weights[name] = weight.detach().to("cpu", copy=True)
        return weights

    def close(self) -> None:
        self._engine.destroy()
        del self._engine, self._trained

    def _place(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return value.to(self._device, self._dtype if value.is_floating_point() else None)


def deepspeed_config(settings: TrainSettings, plan: Plan, pin_memory: bool) -> dict[str, Any]:
    zero: dict[str, Any] = {"stage": plan.zero_stage}
    if not pin_memory:  # the default buckets take gigabytes, which pays off only between GPUs
        zero |= dict.fromkeys(("reduce_bucket_size", "allgather_bucket_size"), 2**24)
    if settings.offload:
        parts = ["offload_optimizer", "offload_param"] if plan.zero_stage == 3 else ["offload_optimizer"]
        zero |= {part: {"device": "cpu", "pin_memory": pin_memory} for part in parts}
    return {
        "train_micro_batch_size_per_gpu": 1,  # unused: the loop sizes each pass and ends each step
        "managed_gradient_accumulation": False,
        "gradient_clipping": settings.clip,
        "bf16": {"enabled": plan.precision == "bf16"},
        "zero_optimization": zero,
        "zero_force_ds_cpu_optimizer": False,
    }


class _Loss(nn.Module):
    """Puts the recipe's whole forward pass under the engine's hooks."""

    def __init__(self, recipe: Recipe, model: nn.Module) -> None:
        super().__init__()
        self.recipe, self.model = recipe, model

    def forward(self, batch: dict[str, Any]) -> Tensor:
        return self.recipe.loss(self.model, batch)

    def state_dict(self, **options: Any) -> dict[str, Tensor]:
        """Only what is trained. DeepSpeed's own filter lets a frozen tensor through under its second name."""
        state = super().state_dict(**options)
        return {name: state[name] for name, weight in self.named_parameters() if weight.requires_grad}


def _prepare(model: nn.Module, settings: TrainSettings, device: torch.device) -> None:
    if device.type == "cpu":
        use_quickest_attention(model)
        tune_allocator()
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, NewGELUActivation):  # the same function in one kernel instead of eight
                setattr(module, name, nn.GELU(approximate="tanh"))
        if not settings.dropout:
            for name, value in list(vars(module).items()):
                if isinstance(value, float) and ("dropout" in name or isinstance(module, nn.Dropout)):
                    setattr(module, name, 0.0)
        checkpointable = isinstance(module, PreTrainedModel) and module.supports_gradient_checkpointing
        if settings.gradient_checkpointing and checkpointable and not module.is_activation_checkpointing:
            module.activation_checkpointing_enable()


def _import_deepspeed() -> Any:
    try:
        import deepspeed
    except ImportError as error:
        raise SetupError(f"Training needs DeepSpeed, which runs on Linux, macOS and WSL: {error}.") from error
    # On a CPU, DeepSpeed would compile this op at start-up, although only its inference uses it.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    deepspeed.utils.logger.setLevel(logging.ERROR)
    return deepspeed
