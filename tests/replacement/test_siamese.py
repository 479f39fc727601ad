import re
import shutil

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers

import recsys
from recsys.changes import ReplacementFeedback, UpsertProduct
from recsys.compute.networks import Network
from recsys.errors import ConfigError


class WordVectors(torch.nn.Embedding):
    def forward(self, input_ids, attention_mask, token_type_ids):
        return super().forward(input_ids * attention_mask + token_type_ids)


def with_text_model(folder, names, **options):
    """A config whose sentence model is a random vector for each word."""
    words = ["[PAD]", "[UNK]", *sorted({word for name in names for word in name.split()})]
    tokenizer = Tokenizer(models.WordLevel({w: n for n, w in enumerate(words)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    (folder / "onnx").mkdir(parents=True)
    (folder / "tokenizer.json").write_text(tokenizer.to_str())
    torch.manual_seed(0)
    inputs = ["input_ids", "attention_mask", "token_type_ids"]
    examples = {name: torch.zeros(2, 3, dtype=torch.int64) for name in inputs}
    network = Network.export(WordVectors(len(words), 48), examples, dict.fromkeys(inputs, (0, 1)))
    (folder / "onnx/model.onnx").write_bytes(network.onnx)
    return {"replacement": {"options": {"bert-sentence": {"model": str(folder)}, **options}}}


def test_it_learns_and_its_bundle_stands_alone(town, tmp_path, offered):
    shop, earlier, later = town
    config = with_text_model(
        tmp_path / "text", shop.products["name"], siamese={"steps": [150, 150]}
    )
    tables = {"impressions": earlier, "only": "replacement"}
    recsys.train(shop.products, **tables, preset="siamese", config=config).save(tmp_path / "bundle")
    shutil.rmtree(tmp_path / "text")
    model = recsys.load(tmp_path / "bundle")

    best = model.replace(later.select("source_id").head(300), limit=1)
    assert shop.approval_probability(best.rename({"product_id": "candidate_id"})).mean() > 0.5
    twin = model.product(best["source_id"][0])
    model.apply([UpsertProduct(twin | {"product_id": "new"})])
    assert twin["product_id"] in offered(model, "new")


def test_the_blend_moves_to_engagement_as_attempts_grow(groceries, tmp_path, offered):
    blend = {"attempt-blend": {"k": 0.1, "b": 20}}
    config = with_text_model(tmp_path, groceries["name"], **blend)
    model = recsys.train(groceries, only="replacement", preset="siamese", config=config)

    def judge(approvals, refusals, retailer="hall"):
        outcomes = [True] * approvals + [False] * refusals
        model.apply([ReplacementFeedback("milk", "rice", each, retailer) for each in outcomes])
        return offered(model, "milk", retailer_id="hall", explain=True)["rice"]

    network = judge(0, 0).probability
    assert judge(4, 0).probability == pytest.approx(network)  # under the threshold
    halfway = judge(12, 4)
    bound = 0.6967  # Wilson's, one deviation below 16 of 20
    assert halfway.probability == pytest.approx((network + bound) / 2, abs=1e-3)
    assert "approved 16 of 20 times here" in halfway.reasons
    assert judge(0, 50, "elsewhere").probability == pytest.approx(halfway.probability)
    assert judge(784, 196).probability == pytest.approx(0.787, abs=1e-3)
    assert model.replacement.engine.ensembler.weight(np.array([20.0])) == pytest.approx(0.5)


def test_a_folder_without_a_model_is_named(groceries, tmp_path):
    config = {"replacement": {"options": {"bert-sentence": {"model": str(tmp_path)}}}}
    with pytest.raises(ConfigError, match=r"has no tokenizer\.json"):
        recsys.train(groceries, only="replacement", preset="siamese", config=config)


def test_the_default_model_is_asked_for_by_its_commit(town, monkeypatch):
    revisions = []

    def unreachable(model, name, revision=None):
        revisions.append(revision)
        raise OSError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    with pytest.raises(ConfigError, match="could not be downloaded"):
        recsys.train(town[0].products.head(20), only="replacement", preset="siamese")
    assert re.fullmatch("[0-9a-f]{40}", revisions[0])
