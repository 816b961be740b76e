"""The one place that imports ONNX Runtime. A graph can read the model's own files and no others."""

import os
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from nextword.errors import NextwordError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is on by default, and is read at import.

import onnxruntime

onnxruntime.disable_telemetry_events()


class _Session(onnxruntime.InferenceSession):
    def run(self, outputs: Any, feed: Any) -> Any:
        try:
            return super().run(outputs, feed)
        except Exception as error:
            raise NextwordError(f"The model is damaged, or memory ran out: {str(error)[:200]}") from None


class Sessions:
    """A model's graphs, each opened when it is first needed. Without `optimise`, it opens sooner and runs slower."""

    def __init__(self, files: Mapping[str, Any], optimise: bool = True) -> None:
        self.files, self.optimise = files, optimise
        self._open: dict[tuple[str, int], Any] = {}
        self._lock = threading.Lock()

    def get(self, name: str, threads: int = 1) -> Any:
        if (name, threads) not in self._open:
            with self._lock:
                if (name, threads) not in self._open:
                    self._open[name, threads] = self._load(name, threads)
        return self._open[name, threads]

    def _load(self, name: str, threads: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # It would keep a plan for every shape of input ever seen.
        if not self.optimise:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.add_session_config_entry("session.disable_prepacking", "1")
        weights = {
            file: np.frombuffer(data, np.uint8) for file, data in self.files.items() if file.endswith(".safetensors")
        }
        options.add_external_initializers_from_files_in_memory(
            list(weights), list(weights.values()), [len(data) for data in weights.values()]
        )
        try:
            session = _Session(
                bytes(self.files[f"{name}.onnx"]), options, ["CPUExecutionProvider"], enable_fallback=False
            )
            for each in (*session.get_inputs(), *session.get_outputs()):
                each.name.encode("ascii"), each.shape  # Decoded as they are read, so damage shows here.
            return session
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise NextwordError(f"The model's {name}.onnx is damaged: {str(error)[:200]}") from None
