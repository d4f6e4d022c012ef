"""`lanewise.torch.compile`, and the chat example that is built on it."""

import itertools
import subprocess
import sys
from pathlib import Path

import lanewise
import numpy as np
import pytest
import torch
import transformers as hf
from small_models import SMALL, WORDS, bert
from torch import nn
from torch.testing import assert_close

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "examples" / "pytorch"))
import chat  # noqa: E402
import llama  # noqa: E402


def test_a_saved_program_holds_its_weights_and_takes_any_length(tmp_path):
    model, inputs = bert()
    free = {1: torch.export.Dim.DYNAMIC}
    lanewise.torch.compile(model.eval(), inputs, dict.fromkeys(inputs, free)).save(
        tmp_path / "bert"
    )
    ids = torch.randint(WORDS, (2, 19))
    states, _ = lanewise.load(tmp_path / "bert")(ids, torch.ones_like(ids))
    assert_close(torch.from_numpy(states), model(ids)[0], atol=1e-4, rtol=1e-4)


def test_a_function_with_narrow_and_unsigned_types():
    def function(x, unused, pixels):
        return x * torch.tensor([1.0, 2.0, 3.0], dtype=x.dtype), pixels + 100

    inputs = (
        torch.ones(3, dtype=torch.bfloat16),
        torch.ones(1),
        torch.tensor([100], dtype=torch.uint8),
    )
    scaled, pixels = lanewise.torch.compile(function, inputs)(*inputs)
    assert (scaled.tolist(), pixels.tolist()) == ([1, 2, 3], [200])


class Tally(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(300, 300, bias=False), nn.Linear(300, 300, bias=False)
        self.second.weight = self.first.weight
        self.total = nn.Buffer(torch.ones(300))

    def add(self, x):
        self.total += self.second(self.first(x))

    def read(self):
        return self.first(self.total)


def test_methods_share_tied_weights_and_changed_buffers(tmp_path):
    model, x = Tally().requires_grad_(False), torch.randn(300)
    program = lanewise.torch.compile(model, methods={"add": x, "read": ()})
    first = model.read()
    for _ in range(3):
        model.add(x)
        program["add"](x)
    assert_close(torch.from_numpy(program["read"]()), model.read(), atol=1e-4, rtol=1e-4)
    program.reset()
    assert_close(torch.from_numpy(program["read"]()), first, atol=1e-4, rtol=1e-4)
    program.save(tmp_path / "tally")
    assert (tmp_path / "tally" / "data.bin").stat().st_size == 4 * 301 * 300


def test_the_source_has_layers_and_no_weights(tmp_path):
    source, weights = lanewise.torch.to_mlir(nn.Sequential(nn.Linear(500, 500)), torch.ones(2, 500))
    assert len(source) < 10_000 and '"0 (Linear)"' in source
    assert sorted(weights) == ["0.bias", "0.weight"]
    (tmp_path / "model.mlir").write_text(source)
    subprocess.run([ROOT / "build/bin/lanewise", "explain", tmp_path / "model.mlir"], check=True)


def test_refusals_name_the_op_and_the_remedy():
    with pytest.raises(lanewise.Error, match=r"(?s)aten.linalg_matrix_exp.*torch.compile"):
        lanewise.torch.compile(lambda x: torch.linalg.matrix_exp(x + 1), torch.ones(2, 2))
    with pytest.raises(lanewise.Error, match="changes its argument"):
        lanewise.torch.compile(lambda x: x.add_(1), torch.ones(2))


def language_model(config):
    sizes = SMALL | {"intermediate_size": 64, "head_dim": 8, "num_key_value_heads": 2}
    model = hf.AutoModelForCausalLM.from_config(config(vocab_size=WORDS, **sizes)).eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.3 if parameter.ndim > 1 else 1)
    return model


def follow(conversation, prompt, count):
    return list(itertools.islice(conversation.continuation(prompt), count))


@pytest.mark.parametrize("config", [hf.LlamaConfig, hf.Qwen2Config, hf.Qwen3Config])
def test_greedy_chat_equals_pytorchs(config):
    model = language_model(config)

    def wanted(prompt):
        options = {"max_new_tokens": 12, "do_sample": False, "eos_token_id": None}
        return model.generate(torch.tensor([prompt]), **options)[0, len(prompt) :].tolist()

    conversation = chat.Conversation(llama.compile(model, "f32", 40), 40)
    first = [5, 6, 7, 8, 9]
    reply = follow(conversation, first, 12)
    assert reply == wanted(first) and len(set(reply)) > 3
    for prompt in ([*first, *reply, 3, 4, 5], [5, 6, 11]):
        assert follow(conversation, prompt, 12) == wanted(prompt)
    assert len(follow(conversation, first, 100)) == 36


@pytest.mark.parametrize(("precision", "error"), [("f16", 0.002), ("int8", 0.02), ("int4", 0.2)])
def test_narrow_weights(precision, error):
    weight, x = torch.randn(40, 64), torch.randn(3, 64)
    matrix = llama.Matrix(weight, precision)
    got = torch.from_numpy(lanewise.torch.compile(matrix, x)(x))
    assert_close(got, matrix(x), atol=1e-3, rtol=1e-3)
    assert (got - x @ weight.T).norm() < error * got.norm()


def test_sampling_follows_the_probabilities():
    logits = torch.tensor([0.5, 0.3, 0.2]).log()
    seed = torch.tensor(0, dtype=torch.int32)
    draw = lanewise.torch.compile(lambda s: (logits + llama.gumbel_noise(s, 3)).argmax(), seed)
    seeds = np.random.default_rng(0).integers(2**31, size=2000).tolist()
    shares = np.bincount([draw(each) for each in seeds]) / len(seeds)
    np.testing.assert_allclose(shares, [0.5, 0.3, 0.2], atol=0.04)
