"""What only a net has: weights, embeddings and graphs."""

from functools import cached_property

import numpy as np

from nextword import limits
from nextword.errors import NextwordError
from nextword.formats.chunks import one_line
from nextword.models.base import Model
from nextword.models.language_model import LanguageModel
from nextword.options import Hardware, check_count
from nextword.runtime.net import LoadedNet
from nextword.search.protocol import NOTHING, best_columns
from nextword.storage.folder import Saved
from nextword.storage.manifest import NetManifest, NeuralLanguageManifest
from nextword.storage.writing import AnyPath
from nextword.text.tokens import RESERVED, UNKNOWN, Floats


class NeuralModel(Model):
    noun = "a neural model"
    saved: Saved[NetManifest]
    manifest: NetManifest

    def __init__(self, saved: Saved[NetManifest], hardware: Hardware) -> None:
        config = saved.manifest.net
        self.net = net = LoadedNet(config, saved.files, hardware.cores, hardware.device)
        super().__init__(saved, hardware, lambda: net.predictor)
        self.length_penalty = 0.0 if config.textbook else 1.0
        if config.vocabulary != len(self.tokeniser):
            raise NextwordError("The model is damaged: its net and its tokeniser differ in size.")

    def weights(self) -> dict[str, Floats]:
        """The parameters, by name."""
        import safetensors.numpy

        return safetensors.numpy.load(bytes(self.saved.files["weights.safetensors"]))

    def embeddings(self) -> Floats:
        """[V, E]: the vector e that each token of `vocabulary` enters the net as."""
        return self.weights()["embedding.weight"] * np.float32(self.net.config.embedding_scale)

    @cached_property
    def _directions(self) -> Floats:
        vectors = self.embeddings()
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def neighbours(self, word: str, top: int = 10) -> list[tuple[str, float]]:
        """The tokens whose embeddings are nearest, with their cosines. A word of several tokens is their mean."""
        ids = self.tokeniser.encode([one_line(word)])[:-1]
        if not len(ids) or UNKNOWN in ids:
            raise NextwordError(f"{word!r} is not in the model's vocabulary.")
        mean = self._directions[ids].mean(0)
        cosines = self._directions @ (mean / max(np.linalg.norm(mean), 1e-12))
        cosines[:RESERVED] = cosines[ids] = -np.inf
        nearest = best_columns(cosines[None], check_count("top", top, limits.SAMPLES))[0].tolist()
        return [(self.tokeniser.label(token), float(cosines[token])) for token in nearest if cosines[token] > -np.inf]

    def draw_history(self, kind: str = "svg") -> bytes:
        from nextword.pictures.charts import learning_curves

        return learning_curves(self.history, bool(self.manifest.training.plan.columns), kind)

    def export_onnx(self, folder: AnyPath, overwrite: bool = False) -> None:
        """Writes the graphs, the tokenisers and a description of them, to use without nextword."""
        from nextword.export.standalone import write_onnx

        with self._exporting():
            write_onnx(self.saved, folder, overwrite)

    def export_word2vec(self, path: AnyPath, overwrite: bool = False) -> None:
        """Writes `embeddings()` in word2vec's text format."""
        from nextword.export.standalone import write_word2vec

        with self._exporting():
            write_word2vec(self.tokeniser, self.embeddings(), path, overwrite)


class NeuralLanguageModel(NeuralModel, LanguageModel):
    noun = "a neural language model"
    saved: Saved[NeuralLanguageManifest]
    manifest: NeuralLanguageManifest

    def hidden_states(self, text: str) -> Floats:
        """[1 + tokens, H]: the vector h after the start symbol, and after each token of the text."""
        return self.net.on_cpu.hidden_states([self.tokeniser.encode([one_line(text)])], [NOTHING])
