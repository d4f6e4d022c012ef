"""Pretrained models, exported by Lanewise and by torch-mlir. `scripts/test-models` runs these."""

import json
import mmap
import re
import subprocess
from pathlib import Path

import lanewise
import pytest
import torch
import transformers
from torch_mlir import fx

TOOL = Path(__file__).parents[2] / "build/bin/lanewise"
# As a share of the largest output.
F32_TOLERANCE = 1e-4
# In f16 the error may be this multiple of what eager PyTorch's own f16 has, both against f32.
F16_ALLOWANCE = 2


class Calling(torch.nn.Module):
    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model.eval(), call
        # torch-mlir finds only the buffers that a checkpoint would hold.
        for module in model.modules():
            module._non_persistent_buffers_set.clear()

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def load(name):
    return transformers.AutoModel.from_pretrained(name, dtype=torch.float32)


def bert():
    mask = torch.arange(128) < torch.tensor([[128], [77]])
    model = Calling(load("google-bert/bert-base-uncased"), lambda m, *inputs: m(*inputs)[0])
    return model, [torch.randint(1000, 30000, (2, 128)), mask.long()], 12


def vit():
    model = Calling(load("google/vit-base-patch16-224"), lambda m, pixels: m(pixels)[0])
    return model, [torch.randn(2, 3, 224, 224)], 12


def whisper_encoder():
    model = Calling(load("openai/whisper-tiny").encoder, lambda m, spectrum: m(spectrum)[0])
    return model, [torch.randn(1, 80, 3000)], 4


def smollm2():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


def smollm2_prompt():
    model = Calling(smollm2(), lambda m, tokens: m(tokens, use_cache=False).logits)
    return model, [torch.randint(1000, 30000, (1, 70))], 30


def smollm2_token():
    def step(model, token, *past):
        cache = transformers.DynamicCache(config=model.config)
        for number, layer in enumerate(cache.layers):
            layer.lazy_initialization(*past[2 * number : 2 * number + 2])
            layer.keys, layer.values = past[2 * number : 2 * number + 2]
        return model(token, past_key_values=cache).logits

    model, tokens = smollm2(), torch.randint(1000, 30000, (1, 601))
    with torch.no_grad():
        layers = model(tokens[:, :-1]).past_key_values.layers
    past = [each.contiguous() for layer in layers for each in (layer.keys, layer.values)]
    return Calling(model, step), [tokens[:, -1:].clone(), *past], 30


def by_lanewise(model, inputs, file):
    source, weights = lanewise.torch.to_mlir(model, inputs)
    file.write_text(source)
    return weights


def by_torch_mlir(model, inputs, file):
    module = fx.export_and_import(model, *inputs, output_type="linalg-on-tensors")
    with file.open("wb") as stream:
        module.operation.print(file=stream, binary=True)


def sums_in_f64(file):
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as text:
        return re.search(rb"arith\.addf .*f64", text) is not None


def error(result, expected):
    return ((torch.as_tensor(result).float() - expected).abs().max() / expected.abs().max()).item()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=["f32", "f16"])
@pytest.mark.parametrize("make", [bert, vit, whisper_encoder, smollm2_prompt, smollm2_token])
@pytest.mark.parametrize("export", [by_lanewise, by_torch_mlir])
@torch.no_grad()
def test_model(export, make, dtype, tmp_path):
    torch.manual_seed(0)
    model, inputs, attentions = make()
    expected, tolerance = model(*inputs), F32_TOLERANCE
    if dtype == torch.float16:
        model.half()
        inputs = [each.half() if each.is_floating_point() else each for each in inputs]
        tolerance = F16_ALLOWANCE * error(model(*inputs), expected)
    source = tmp_path / "model.mlir"
    weights = export(model, inputs, source)

    explain = [TOOL, "explain", source, "--target", "nvidia-ampere", "--json"]
    kernels = json.loads(subprocess.check_output(explain))["kernels"]
    fused = [kernel for kernel in kernels if kernel["problem"].startswith("attention")]
    assert sum(kernel["launches"] for kernel in fused) == attentions

    if not sums_in_f64(source):
        lanewise.compile(source, "baseline", weights=weights)

    found = error(lanewise.compile(source, weights=weights)(*inputs), expected)
    dispatches = sum(kernel["launches"] for kernel in kernels)
    print(f"\n{dispatches} dispatches; differs by {found:.1e}, of {tolerance:.1e} allowed")
    assert found <= tolerance
    source.unlink()
