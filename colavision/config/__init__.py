"""Typed settings, and their loading from presets, files and overrides."""

from colavision.config.loading import load_config
from colavision.config.models import ModelSpec, Settings
from colavision.config.panel import COORDINATOR, MATCHER, Config, Template

__all__ = ["COORDINATOR", "MATCHER", "Config", "ModelSpec", "Settings", "Template", "load_config"]
