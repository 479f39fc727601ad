"""Sentence embeddings of product names, from a BERT model in ONNX."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from recsys import api
from recsys.api import Encoder, Network, ReplacementQueries, in_parallel, put, track
from recsys.errors import ConfigError

_FILES = ("tokenizer.json", "onnx/model.onnx")
_BATCH = 32
_MODEL = "Xenova/all-MiniLM-L6-v2"
_REVISIONS = {_MODEL: "751bff37182d3f1213fa05d7196b954e230abad9"}  # a hub's main branch can change


class BertSentence(Encoder[ReplacementQueries]):
    """The mean of a name's token vectors. The bundle keeps the model, to encode new products."""

    name = "bert-sentence"
    pipelines = ("replacement",)
    saved = ("vocabulary", "network", "vectors")

    class Options(api.Options):
        # A folder or a Hugging Face name, either with tokenizer.json and onnx/model.onnx.
        model: str = _MODEL
        tokens: int = Field(48, ge=4, le=512)  # the rest of a longer name is ignored

    def setup(self) -> None:
        self.vocabulary = b""
        self.network = Network()
        self.vectors = np.zeros((0, 0), np.float32)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        if not self.network:
            self.vocabulary, onnx = (self._file(name).read_bytes() for name in _FILES)
            self.network = Network(onnx)
        names = products["name"].to_list()
        distinct = sorted(dict.fromkeys(names), key=len)  # so that batches need little padding
        batches = [distinct[start : start + _BATCH] for start in range(0, len(distinct), _BATCH)]
        vectors = np.vstack(list(track(in_parallel(self._embed, batches), "Encoding names")))
        places = {name: place for place, name in enumerate(distinct)}
        earlier = self.vectors if len(self.vectors) else vectors[:0]
        self.vectors = put(earlier, rows, vectors[[places[name] for name in names]])

    def encode(self, queries: ReplacementQueries) -> np.ndarray:
        return self.vectors[queries.items.values]

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        return Tokenizer.from_str(self.vocabulary.decode()).compile()

    def _embed(self, names: list[str]) -> np.ndarray:
        from tokenizers import Padding, Truncation

        cut = Truncation(max_length=self.options.tokens)
        encoded = self._tokenizer.encode_batch(names, padding=Padding(), truncation=cut)
        ids = np.array([each.ids for each in encoded], np.int64)
        mask = np.array([each.attention_mask for each in encoded], np.int64)
        tokens = self.network(input_ids=ids, attention_mask=mask, token_type_ids=0 * ids)
        sums = np.einsum("ntw,nt->nw", tokens, mask.astype(np.float32))
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9)

    def _file(self, name: str) -> Path:
        model, where = self.options.model, f"{self.context.pipeline}.options.{self.label}.model"
        if Path(model).is_dir() or Path(model).is_absolute() or model.startswith("."):
            if not Path(model, name).is_file():
                raise ConfigError(f"{where}: the folder {model} has no {name}")
            return Path(model, name)
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read when the library is imported
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(model, name, revision=_REVISIONS.get(model)))
        except (OSError, ValueError) as error:
            problem = f"{model!r} is no folder, and its {name} could not be downloaded"
            raise ConfigError(f"{where}: {problem} ({type(error).__name__})") from error
