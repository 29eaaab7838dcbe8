"""Search by meaning, with one ONNX sentence encoder."""

import os
from collections.abc import Iterable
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
from omp.features.memory.local.store import Store
from omp.features.memory.settings import EMBEDDING_MODEL
from omp.features.memory.wording import prose_and_code

Matrix = NDArray[np.float32]

MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
MAX_TOKENS = 256
BATCH = 64
ROWS_PER_READ = 4096
NEAREST = 30
UNRELATED = 0.25  # a cosine below this is chance
EMBEDDED_CHARACTERS = 600  # a turn's start says what it is about; more only blurs the vector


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

    def closeness(self, stores: list[Store], query: str, keys: Iterable[int]) -> dict[int, float]:
        """The cosines of these items, as far as they have vectors."""
        wanted = self._vector(query)
        rows = "SELECT key, vector FROM items JOIN vectors USING (id)"
        listed = str(list(keys))
        return {
            key: float(np.frombuffer(vector, np.float16) @ wanted)
            for store in stores
            for key, vector in store.execute(
                f"{rows} WHERE key IN (SELECT value FROM json_each(?)) AND model = ?", (listed, self._model)
            )
        }

    def _vector(self, text: str) -> Matrix:
        """Texts go one at a time: on a CPU, padding costs more than batches save."""
        tokenizer, session = self._encoder
        prose = prose_and_code(text)[0].strip() or text
        ids = np.array([tokenizer.encode(prose[:EMBEDDED_CHARACTERS]).ids], np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        inputs = {each.name: known[each.name] for each in session.get_inputs()}
        return _unit(session.run(None, inputs)[0][0].mean(axis=0))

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
