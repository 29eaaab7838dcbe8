"""Search by meaning, with one ONNX sentence encoder.

Whole-text vectors find candidates. The best are then reranked by late interaction: each token of the
query is paired with its closest token in the item and in the turns that lead up to it.
"""

import os
from functools import cached_property
from heapq import nlargest
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.features.memory.backend import Report
from omp.features.memory.item import Item
from omp.features.memory.local.store import Store
from omp.features.memory.settings import EMBEDDING_MODEL

Matrix = NDArray[np.float32]

MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
MAX_TOKENS = 256
BATCH = 64
ROWS_PER_READ = 4096
NEAREST = 30
RERANKED = 40
UNRELATED = 0.25  # a cosine below this is chance
# Weights beside the search's own, in which the best match of words counts 1.
WHOLE_TEXT = 0.8
WORDS = 0.5
OWN_TOKENS = 0.7
CONTEXT_TOKENS = 1.4


class Meaning:
    def __init__(self, model: str) -> None:
        self._model = model

    def embed_missing(self, store: Store, progress: Report, limit: int = -1) -> None:
        """Give vectors to the items that lack one from this model, newest first."""
        missing = "WHERE id NOT IN (SELECT id FROM vectors WHERE model = ?) ORDER BY time DESC LIMIT ?"
        items = list(store.select(missing, self._model, limit).values())
        for start in range(0, len(items), BATCH):
            progress(f"Embedding memory {start + 1:,} of {len(items):,}…")
            rows = [
                (self._model, self._vector(item.text).astype(np.float16).tobytes(), item.id)
                for item in items[start : start + BATCH]
            ]
            with store.transaction():
                store.execute_many(
                    "INSERT OR REPLACE INTO vectors SELECT id, ?, ? FROM items WHERE id = ?", rows
                )

    def nearest(self, stores: list[Store], query: str) -> dict[int, float]:
        """The cosines of the items that are closest to the query."""
        if not any(map(str.isalnum, query)):
            return {}
        wanted = self._vector(query)
        found = list[tuple[float, int]]()
        for store in stores:
            cursor = store.execute(
                "SELECT key, vector FROM vectors JOIN items USING (id) WHERE model = ?", (self._model,)
            )
            while rows := cursor.fetchmany(ROWS_PER_READ):
                vectors = np.frombuffer(b"".join(row[1] for row in rows), np.float16).reshape(len(rows), -1)
                cosines = vectors.astype(np.float32) @ wanted
                found += [(float(cosines[at]), rows[at][0]) for at in np.argsort(cosines)[-NEAREST:]]
        return {key: cosine for cosine, key in nlargest(NEAREST, found) if cosine > UNRELATED}

    def rerank(
        self,
        query: str,
        items: dict[int, Item],
        scores: dict[int, float],
        priors: dict[int, float],
        cosines: dict[int, float],
        limit: int,
    ) -> dict[int, float]:
        """New scores for the most promising items."""
        chosen = nlargest(
            max(RERANKED, limit), scores, lambda key: scores[key] + WHOLE_TEXT * cosines.get(key, 0)
        )
        tokens = self._tokens(query)[1:-1]
        if not len(tokens):
            return scores
        emphasis = (tokens**2).sum(axis=1)  # the encoder gives telling tokens longer vectors
        emphasis /= emphasis.sum()
        needed = {key - back for key in chosen for back in (0, 1)} & items.keys()
        closest = {
            key: (_unit(tokens) @ _unit(self._tokens(items[key].text)).T).max(axis=1) for key in needed
        }
        reranked = {}
        for key in chosen:
            in_context = np.max([closest[key - back] for back in (0, 1, 2) if key - back in closest], axis=0)
            meaning = emphasis @ (OWN_TOKENS * closest[key] + CONTEXT_TOKENS * in_context)
            reranked[key] = WORDS * (scores[key] - priors[key]) + priors[key] + float(meaning)
        return reranked

    def _vector(self, text: str) -> Matrix:
        return _unit(self._tokens(text).mean(axis=0))

    def _tokens(self, text: str) -> Matrix:
        """A vector for each token. Texts go one at a time: on a CPU, padding costs more than batches save."""
        tokenizer, session = self._encoder
        ids = np.array([tokenizer.encode(text[: MAX_TOKENS * 10]).ids], np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        inputs = {each.name: known[each.name] for each in session.get_inputs()}
        vectors: Matrix = session.run(None, inputs)[0][0]
        return vectors

    @cached_property
    def _encoder(self) -> tuple[Any, Any]:
        try:
            tokenizer = Tokenizer.from_file(self._file(("tokenizer.json",)))
            tokenizer.padding = None
            tokenizer.truncation = Truncation(MAX_TOKENS)
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1  # for texts this short, more threads mostly spin
            options.log_severity_level = 3
            onnxruntime.disable_telemetry_events()
            return tokenizer.compile(), onnxruntime.InferenceSession(self._file(MODEL_FILES), options)
        except Exception as error:  # these libraries share no base class
            raise OmpError(
                f"Cannot load the embedding model {self._model}: {one_line(str(error), 160)}\n"
                f"Check the network, or set {EMBEDDING_MODEL.key} to a folder with an ONNX model."
            ) from None

    def _file(self, names: tuple[str, ...]) -> str:
        """The first of these files that the model has. Only the first use needs the network."""
        folder = Path(self._model).expanduser()
        if folder.is_absolute():
            return str(
                next((folder / name for name in names if (folder / name).exists()), folder / names[-1])
            )
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        import huggingface_hub as hub
        from huggingface_hub.errors import EntryNotFoundError

        for name in names:
            if isinstance(cached := hub.try_to_load_from_cache(self._model, name), str):
                return cached
        for name in names[:-1]:
            try:
                return str(hub.hf_hub_download(self._model, name))
            except EntryNotFoundError:
                continue
        return str(hub.hf_hub_download(self._model, names[-1]))


def _unit(vectors: Matrix) -> Matrix:
    scaled: Matrix = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled
