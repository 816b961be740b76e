"""A saved net, ready to run. Each engine is imported and opened when it is first needed."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from nextword.search.protocol import Predictor
from nextword.storage.net_config import NetConfig
from nextword.storage.state import STATE_FILE, StateLayout

if TYPE_CHECKING:
    from nextword.runtime.on_cpu import OnnxPredictor
    from nextword.runtime.predictor import NetPredictor


class LoadedNet:
    def __init__(self, config: NetConfig, files: Mapping[str, Any], threads: int, device: str) -> None:
        self.config, self.files, self.threads, self.device = config, files, threads, device

    @cached_property
    def layout(self) -> StateLayout:
        return StateLayout.from_json(bytes(self.files.get(STATE_FILE, b"")))

    @cached_property
    def on_cpu(self) -> "OnnxPredictor":
        from nextword.runtime.on_cpu import OnnxPredictor
        from nextword.runtime.sessions import Sessions

        return OnnxPredictor(Sessions(self.files), self.config, self.layout, self.threads)

    @cached_property
    def engine(self) -> "NetPredictor":
        """The net alone, on the device that was asked for."""
        if self.device in ("auto", "cpu"):
            return self.on_cpu
        from nextword.runtime.devices import find_device
        from nextword.runtime.on_device import DevicePredictor

        return DevicePredictor(bytes(self.files["weights.safetensors"]), self.config, find_device(self.device))

    @cached_property
    def predictor(self) -> Predictor:
        """The net with its cache, if it has one."""
        if "cache.onnx" not in self.files:
            return self.engine
        from nextword.runtime.cached import CachedPredictor

        return CachedPredictor(self.engine, self.on_cpu.sessions, self.layout.cache)

    @cached_property
    def fast(self) -> Predictor:
        """The predictor with the speed-ups that training found harmless."""
        if "step-fast.onnx" not in self.files or self.predictor is not self.on_cpu:
            return self.predictor
        from nextword.runtime.on_cpu import OnnxPredictor

        return OnnxPredictor(self.on_cpu.sessions, self.config, self.layout, self.threads, fast=True)
