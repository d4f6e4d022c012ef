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


@pytest.mark.parametrize("command", ["explain", "bench"])
def test_reports_on_a_saved_folder_name_layers(command, tmp_path):
    model = nn.Sequential(nn.Linear(50, 50), nn.ReLU(), nn.Linear(50, 4))
    lanewise.torch.compile(model, torch.ones(2, 50)).save(tmp_path / "model")
    report = subprocess.check_output([ROOT / "build/bin/lanewise", command, tmp_path / "model"])
    assert b"0 (Linear)" in report and b"2 (Linear)" in report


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


AUTO = torch.export.Dim.AUTO
GUARDED = {
    "a branch": (lambda x: x + 1 if x.shape[0] > 5 else x, AUTO, 7, 4),
    "a multiple": (lambda x: x.view(-1, 4).sum(1), AUTO, 20, 10),
    "an exception": (lambda x: x * 2 if x.shape[0] != 10 else x, AUTO, 11, 10),
    "a bound": (lambda x: x * 2, torch.export.Dim("n", max=16), 16, 17),
    "a derived size": (lambda x: x[::2] * x[1::2], 2 * torch.export.Dim("half"), 6, 7),
}


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("name", GUARDED)
def test_sizes_that_break_a_guard_are_refused(name, from_file, tmp_path):
    function, size, good, bad = GUARDED[name]
    model = type("Model", (nn.Module,), {"forward": lambda _, x: function(x)})()
    exported = torch.export.export(model, (torch.ones(12),), dynamic_shapes=[{0: size}])
    # PyTorch 2.13 cannot decompose a loaded program with a derived size.
    if from_file and name != "a derived size":
        torch.export.save(exported, tmp_path / "model.pt2")
        exported = torch.export.load(tmp_path / "model.pt2")
    program, x = lanewise.torch.compile(exported), torch.randn(good)
    assert_close(torch.from_numpy(program(x)), function(x))
    with pytest.raises(lanewise.Error, match=r"holds only if|must be"):
        program(torch.ones(bad))


def test_sizes_that_must_agree():
    program = lanewise.torch.compile(lambda a, b: a + b, torch.ones(2, 3).unbind(), [{0: AUTO}] * 2)
    with pytest.raises(lanewise.Error, match="disagrees"):
        program(torch.ones(4), torch.ones(5))


def test_a_known_multiple_spares_the_kernel_for_other_sizes(tmp_path):
    def kernels(size):
        free = [{0: AUTO, 1: size}]
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        lanewise.torch.compile(lambda x: x.sum(1), torch.ones(3, 16), free).save(folder)
        return len(list(folder.glob("*.spv")))

    assert kernels(8 * torch.export.Dim("eighth")) < kernels(AUTO)


def test_assertions_and_numbers_from_data():
    def function(x):
        torch._assert_async(x.isfinite().all(), "not finite")
        count = x[0].long().item()
        torch._check(count >= 2)
        return x.new_ones(count) * x.sum(), x.nonzero()

    program = lanewise.torch.compile(function, torch.tensor([3.0, 0, 1]))
    ones, places = program(torch.tensor([4.0, 1, 0]))
    assert (ones.tolist(), places.tolist()) == ([5] * 4, [[0], [1]])
    with pytest.raises(lanewise.Error, match="not finite"):
        program(torch.tensor([2, torch.inf, 0]))
    with pytest.raises(lanewise.Error, match=">= 2"):
        program(torch.ones(3))


def test_a_program_owns_its_weights():
    model, x = nn.Linear(3, 2).requires_grad_(False), torch.ones(3)
    program, wanted = lanewise.torch.compile(model, x), model(x)
    model.weight.zero_()
    assert_close(torch.from_numpy(program(x)), wanted)


def test_random_numbers_are_state():
    def function(x):
        return torch.rand_like(x), torch.randn_like(x), nn.functional.dropout(x, 0.25)

    program, x = lanewise.torch.compile(function, torch.ones(20000)), torch.ones(20000)
    first, second = np.array(program(x)), np.array(program(x))
    np.testing.assert_allclose(first.mean(1), [0.5, 0, 1], atol=0.03)
    np.testing.assert_allclose(first.var(1), [1 / 12, 1, 1 / 3], rtol=0.05)
    assert abs(np.corrcoef([*first, *second]) - np.eye(6)).max() < 0.03
    program.reset()
    assert (np.array(program(x)) == first).all()


def test_a_program_is_called_from_compiled_code_and_changes_narrow_tensors():
    source = """func.func @main(%x: memref<2x2xbf16>, %v: f32) {
      %n = arith.truncf %v : f32 to bf16
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      memref.store %n, %x[%c0, %c1] : memref<2x2xbf16>
      return
    }"""
    put = lanewise.compile(source)

    def function(x):
        y = x + 1
        put(y.T, 7.0)
        return y * 2

    x = torch.zeros(2, 2, dtype=torch.bfloat16)
    assert torch.compile(function, backend="lanewise")(x).tolist() == [[2, 2], [14, 2]]
