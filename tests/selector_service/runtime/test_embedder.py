import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from tokenizers import processors
from transformers import AutoModel, AutoTokenizer, BertConfig, BertModel

from selector_service.runtime import embedder_conversion
from selector_service.runtime.embedder import LAYOUT, Embedder
from selector_service.runtime.errors import ModelError
from selector_service.runtime.hub import find_model
from tests.support.checkpoints import SHAPE, small_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*deprecated")

GRANITE = "ibm-granite/granite-embedding-107m-multilingual"
TEXTS = [
    "What's the weather today?",
    "今日の天気は？",
    "Send Priya the quarterly report, then put a reminder in my calendar for Friday at nine, before the review.",
    "thanks",
    "convert currency: Convert an amount between two currencies. " * 9,
]


@pytest.fixture(scope="module")
def embedder():
    return Embedder.load(GRANITE, threads=1)


def exact_states(folder, texts, max_tokens):
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        inputs = (tokenizer(text, truncation=True, max_length=max_tokens, return_tensors="pt") for text in texts)
        return [model(each["input_ids"]).last_hidden_state[0].numpy() for each in inputs]


def cosines(first, second):
    return (first * second).sum(-1) / np.linalg.norm(first, axis=-1) / np.linalg.norm(second, axis=-1)


def small_model(folder, files):
    tokenizer = small_tokenizer()
    tokenizer.backend_tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(tokenizer), max_position_embeddings=72, **SHAPE)).save_pretrained(folder)
    (folder / "1_Pooling").mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def converted(source, target):
    target.mkdir()
    embedder_conversion.convert(str(source), str(target))
    return Embedder("small", target, threads=1)


def test_vectors_match_full_precision(embedder):
    vectors = embedder.encode(TEXTS, query=True, max_tokens=64)
    exact = exact_states(find_model(GRANITE, LAYOUT).folder, TEXTS, 64)
    assert vectors.shape == (len(TEXTS), embedder.dimension)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert cosines(vectors, np.array([states[0] for states in exact])).min() > 0.999


def test_a_vector_depends_on_neither_its_batch_nor_other_threads(embedder):
    together = embedder.encode(TEXTS * 8, query=False, max_tokens=64)
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(lambda text: embedder.encode([text], query=False, max_tokens=64)[0], TEXTS * 8))
    assert np.array_equal(together, alone)


def test_empty_and_enormous_inputs_are_embedded(embedder):
    assert embedder.encode([], query=True, max_tokens=64).shape == (0, embedder.dimension)
    vectors = embedder.encode(["", "word " * 2_000_000, "word " * 600], query=True, max_tokens=10_000)
    assert np.array_equal(vectors[1], vectors[2])
    assert np.isfinite(vectors).all()


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, lambda states: states.mean(0)),
        ({"pooling_mode_max_tokens": True}, lambda states: states.max(0)),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
    ],
    ids=["mean", "max", "last"],
)
def test_a_models_own_pooling_and_prompts_are_used(tmp_path, pooling, pool):
    prompts = {"prompts": {"query": "query:", "passage": "passage:"}}
    files = {"1_Pooling/config.json": pooling, "config_sentence_transformers.json": prompts}
    source = small_model(tmp_path / "source", files)
    embedder = converted(source, tmp_path / "target")
    for query, prompt in [(True, "query:"), (False, "passage:")]:
        vectors = embedder.encode([" the train", " the train" * 99], query=query, max_tokens=999)
        exact = exact_states(source, [prompt + " the train", prompt + " the train" * 99], 64)
        assert cosines(vectors, np.array([pool(states) for states in exact])).min() > 0.9995


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"modules.json": [{"type": "sentence_transformers.models.Dense"}]}, "Dense module"),
        ({"1_Pooling/config.json": {"pooling_mode_weightedmean_tokens": True}}, "weightedmean"),
    ],
)
def test_a_model_that_would_be_embedded_wrongly_is_refused(tmp_path, files, message):
    with pytest.raises(ModelError, match=message):
        converted(small_model(tmp_path / "source", files), tmp_path / "target")


def test_a_warm_load_imports_no_training_library_and_no_telemetry_and_opens_no_socket(embedder):
    script = f"""
import sys
reached = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and reached.append(event))
from selector_service.runtime.embedder import Embedder
Embedder.load({GRANITE!r}, 1).encode(["hello"], query=True, max_tokens=8)
print(reached + [name for name in ("torch", "transformers", "openvino_telemetry") if sys.modules.get(name)])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
