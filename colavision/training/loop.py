"""The training loop, for any recipe. Every worker runs `train`; `actors.training.fit` starts them."""

import gc
import json
import math
import time
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import nn

from colavision import storage
from colavision.config.training import TrainSettings
from colavision.errors import ColaError
from colavision.models.loading import pick_dtype
from colavision.training.batches import chunks, parquet_rows, share_out, step_rows
from colavision.training.engine import Engine
from colavision.training.folder import PROGRESS, History, RunFolder
from colavision.training.plan import Plan, learning_rate, make_plan
from colavision.training.recipe import Recipe, Row
from colavision.training.workers import Worker, gather, together

_PASS_TOKENS = {"cpu": 2048, "cuda": 4096}
_CURVE_POINTS = 500
_CHECKPOINT_SECONDS = 45
_SAVING_SHARE = 0.05  # of the run's time, at most; large models are saved less often
_SAY_SECONDS = 15


def train(recipe: Recipe, validation: str | None, settings: TrainSettings, run: RunFolder, worker: Worker) -> History:
    """Train, keep the weights that do best on the Parquet data `validation`, and export them to `run`."""
    loop = _Loop(recipe, validation, settings, run, worker)
    loop.run_steps()
    loop.engine.close()
    gc.collect()
    if loop.rank == 0:
        loop.export()
    return loop.history


class _Loop:
    def __init__(
        self, recipe: Recipe, validation: str | None, settings: TrainSettings, run: RunFolder, worker: Worker
    ) -> None:
        self.recipe, self.validation, self.settings, self.run, self.worker = recipe, validation, settings, run, worker
        self.rank, self.workers = worker.join()
        self.history = History()
        self.recent: list[float] = []  # the losses since the last point of the curve
        if worker.resume:
            saved = json.loads((worker.resume / PROGRESS).read_bytes())
            self.history, self.recent = History(**saved["history"]), saved["recent"]
        self.dtype = pick_dtype(self.history.plan.get("precision", settings.precision), worker.device)
        with together():
            model = self._build()
        self.plan = Plan(**self.history.plan) if worker.resume else gather(self._plan(model))[0]
        self.history.plan = self.plan._asdict()
        self.engine = Engine(recipe, self._adapt(model), settings, self.plan, worker.device)
        self._say(
            f"Training on {worker.examples:,} examples with {self.workers} {worker.device.type} worker(s): "
            + ", ".join(f"{key} {value}" for key, value in self.history.plan.items())
        )
        if worker.resume:
            self.engine.load(worker.resume)
            self._say(f"Resuming after step {self.history.step}.")
        self.checkpoint_due = time.monotonic() + _CHECKPOINT_SECONDS

    def run_steps(self) -> None:
        history, plan, worker = self.history, self.plan, self.worker
        if history.step == 0 and self.validation:
            history.validation.append([0, self._validate(self.validation)[0]])
        steps = step_rows(worker.read, worker.examples, plan.batch_size, self.settings.seed, history.step)
        said = time.monotonic()
        while history.step < plan.steps:
            loss = self._step(next(steps))
            last = history.step == plan.steps
            self.recent.append(loss)
            if last or history.step % math.ceil(plan.steps / _CURVE_POINTS) == 0:
                history.loss.append([history.step, sum(self.recent) / len(self.recent)])
                self.recent = []
            if last or time.monotonic() - said > _SAY_SECONDS:
                said, speed = time.monotonic(), history.examples / history.seconds
                self._say(f"Step {history.step} of {plan.steps}: loss {loss:.4f}, {speed:.1f} examples a second")
            if last or history.step % plan.eval_steps == 0:
                self._evaluate(last)
            if not last and self._checkpoint_is_due():
                self._checkpoint()

    def export(self) -> None:
        """Into a new model, which neither DeepSpeed nor the loop has altered."""
        model = self._adapt(self._build())
        with storage.reading(self.run.best) as file, torch.no_grad():
            for name, weight in torch.load(file, weights_only=True).items():
                model.get_parameter(name).copy_(weight)
        with TemporaryDirectory() as scratch:
            self.recipe.export(model.eval(), Path(scratch))
            self.run.finish(Path(scratch), self.history)

    def _build(self) -> nn.Module:
        torch.manual_seed(self.settings.seed)
        return self.recipe.build(self.dtype)

    def _adapt(self, model: nn.Module) -> nn.Module:
        tuning = self.plan.tuning
        return model if tuning == "full" else self.recipe.adapt(model, tuning, self.settings.lora_rank)

    def _plan(self, model: nn.Module) -> Plan:
        return make_plan(
            self.settings,
            self.recipe.learning_rates,
            examples=self.worker.examples,
            parameters=sum(weight.numel() for weight in model.parameters() if weight.requires_grad),
            workers=self.workers,
            memory=self.worker.memory(),
            precision="bf16" if self.dtype == torch.bfloat16 else "fp32",
        )

    def _step(self, rows: list[Row]) -> float:
        start, history = time.perf_counter(), self.history
        # Seeded by the step, so that dropout after a restart is what it would have been.
        torch.manual_seed(hash((self.settings.seed, history.step, self.rank)))
        loss, _ = self._means([rows], training=True)
        if not self.engine.step(learning_rate(self.settings, self.plan, history.step)):
            raise self._diverged("A gradient is not finite")
        history.step += 1
        history.examples += len(rows)
        history.seconds += time.perf_counter() - start
        return loss

    def _validate(self, location: str) -> tuple[float, float]:
        return self._means(chunks(parquet_rows(location), self.plan.batch_size * 4), training=False)

    def _means(self, groups: Iterable[list[Row]], training: bool) -> tuple[float, float]:
        """The rows' loss, and their likelihood: the probability of a typical token of each answer."""
        total, likelihood, count = 0.0, 0.0, 0
        for rows in groups:
            fitting = _PASS_TOKENS[self.worker.device.type] // max(map(self.recipe.length, rows))
            size = self.settings.micro_batch_size or max(1, fitting)
            with together():
                passes = share_out(rows, self.recipe.length, size, self.rank, self.workers)
                batches = [(self.recipe.collate(part), counted) for part, counted in passes]
            for batch, counted in batches:
                losses = self.engine.losses(batch, training)
                loss = losses.sum() * counted
                if training:
                    self.engine.backward(loss / len(rows))
                total += loss.item()
                likelihood += losses.detach().neg().exp().sum().item() * counted
            count += len(rows)
        mean, likelihood = (value / count for value in self.worker.total(total, likelihood))
        if not math.isfinite(mean):
            raise self._diverged(f"The {'training' if training else 'validation'} loss is {mean}")
        return mean, likelihood

    def _diverged(self, symptom: str) -> ColaError:
        if self.history.step == 0:
            return ColaError(f"{symptom} before any training, so the starting weights are damaged or overflow.")
        return ColaError(
            f"{symptom} after step {self.history.step}: training diverged, and no model was exported. Lower "
            f"train.learning_rate from {self.plan.learning_rate:g}"
            + (", or set train.precision=fp32." if self.plan.precision == "bf16" else ".")
        )

    def _evaluate(self, last: bool) -> None:
        history, best = self.history, last
        metrics = {"step": history.step, "loss": self.recent[-1] if self.recent else history.loss[-1][1]}
        if self.validation:
            loss, likelihood = self._validate(self.validation)
            # A few confident mistakes raise the loss while accuracy still climbs. The likelihood bounds each row's say.
            best = all(likelihood > earlier for _, earlier in history.likelihood)
            metrics["validation_loss"] = loss
            history.validation.append([history.step, loss])
            history.likelihood.append([history.step, likelihood])
            verdict = ", the best so far" if best else ""
            self._say(f"Step {history.step}: validation loss {loss:.4f}, likelihood {likelihood:.3f}{verdict}")
        weights = self.engine.trained_weights() if best else {}
        history.best_step = history.step if best else history.best_step
        with together():
            if not all(weight.isfinite().all() for weight in weights.values()):
                raise self._diverged("The weights are not finite")
            if weights:
                with storage.replacing(self.run.best) as file:
                    torch.save(weights, file)
            if self.rank == 0:
                self.run.write_tensorboard(history)
        self.worker.report(metrics)

    def _checkpoint_is_due(self) -> bool:
        if self.settings.checkpoint_steps:
            return self.history.step % self.settings.checkpoint_steps == 0
        return self.worker.total(time.monotonic() > self.checkpoint_due)[0] > 0

    def _checkpoint(self) -> None:
        start = time.monotonic()
        with TemporaryDirectory() as scratch:
            self.engine.save(Path(scratch))
            if self.rank == 0:
                progress = {"history": asdict(self.history), "recent": self.recent}
                (Path(scratch) / PROGRESS).write_text(json.dumps(progress))
            self.worker.keep(Path(scratch), self.history.step)
        now = time.monotonic()
        self.checkpoint_due = now + max(_CHECKPOINT_SECONDS, (now - start) / _SAVING_SHARE)

    def _say(self, message: str) -> None:
        if self.rank == 0:
            self.worker.say(message)
