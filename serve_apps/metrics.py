"""What `/metrics` reports."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

_SECONDS = (0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("colavision_requests", "Questions by outcome", ["route", "status"], registry=registry)
        self.pending = Gauge("colavision_pending", "Questions being answered or waiting", registry=registry)
        self.stage_seconds = Histogram(
            "colavision_stage_seconds",
            "Time in `read`, at each model (waiting included) and in `total`",
            ["stage"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.calls = Counter(
            "colavision_calls", "Calls that the model or the cache took", ["model", "task", "source"], registry=registry
        )
        self.model_seconds = Counter(
            "colavision_model_seconds", "The calls' shares of their batches' time", ["model", "task"], registry=registry
        )
        self.batch_size = Histogram(
            "colavision_batch_size", "The size of a request's batch", ["model"], buckets=_SIZES, registry=registry
        )
