"""What a user would pick instead. Each goes from raw text to the nearest products."""

import os
from collections.abc import Sequence

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import hnswlib
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn
from tokenizers import Padding, Tokenizer, Truncation

_MINILM = "Xenova/all-MiniLM-L6-v2"


class TfidfJoin:
    """scikit-learn's character TF-IDF, joined by sparse_dot_topn."""

    def __init__(self, names: Sequence[str], threads: int) -> None:
        self.threads = threads
        self.vectoriser = TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 4), dtype=np.float32)
        self.products = self.vectoriser.fit_transform(names).T.tocsr()

    def nearest(self, titles: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each title's best product, and their cosine."""
        vectors = self.vectoriser.transform(titles)
        best = sp_matmul_topn(vectors, self.products, top_n=1, n_threads=self.threads)
        found = np.diff(best.indptr) > 0
        rows, cosines = np.zeros(len(titles), int), np.zeros(len(titles))
        rows[found], cosines[found] = best.indices, best.data
        return rows, cosines


class MiniLmSearch:
    """all-MiniLM-L6-v2 on ONNX Runtime, searched by hnswlib."""

    def __init__(self, names: Sequence[str], threads: int) -> None:
        self.threads = threads
        self.tokenizer = Tokenizer.from_file(hf_hub_download(_MINILM, "tokenizer.json")).compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(
            hf_hub_download(_MINILM, "onnx/model.onnx"), options
        )
        self.index = hnswlib.Index("cosine", 384)
        self.index.init_index(len(names))
        self.index.add_items(self.encode(names), num_threads=threads)
        self.index.set_ef(64)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        vectors = np.empty((len(texts), 384), np.float32)
        order = np.argsort([len(text) for text in texts])  # so that batches need little padding
        for start in range(0, len(texts), 64):
            rows = order[start : start + 64]
            encoded = self.tokenizer.encode_batch(
                [texts[row] for row in rows],
                padding=Padding(),
                truncation=Truncation(max_length=64),
            )
            ids = np.array([each.ids for each in encoded])
            mask = np.array([each.attention_mask for each in encoded])
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            vectors[rows] = (self.session.run(None, inputs)[0] * mask[..., None]).sum(1)
        return vectors

    def nearest(self, texts: Sequence[str], count: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Each text's `count` best products, and their cosines."""
        rows, distances = self.index.knn_query(self.encode(texts), count, num_threads=self.threads)
        return rows, 1 - distances
