"""Unchanged scripts on the PyTorch device. `scripts/test-models` runs these."""

import copy
import gc
import os
import random
import subprocess
import wave
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import torch_lanewise  # noqa: F401
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
pytestmark = pytest.mark.filterwarnings("error::lanewise.torch.FallbackWarning")


def smollm():
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    return model, transformers.AutoTokenizer.from_pretrained(SMOLLM)


def moved():
    counters = torch.lanewise.counters()
    return counters["bytes_uploaded"] + counters["bytes_downloaded"]


def test_generate_gives_the_tokens_of_the_cpu():
    model, tokenizer = smollm()
    prompt = tokenizer("The history of the bicycle begins", return_tensors="pt")
    settings = {"do_sample": False, "max_new_tokens": 64, "min_new_tokens": 64}
    wanted = model.generate(**prompt, **settings)
    model.to("lanewise")
    before = moved()
    got = model.generate(**prompt.to("lanewise"), **settings).cpu()
    print(f"\n{(moved() - before) / 64:.0f} bytes a token: {tokenizer.decode(got[0])!r}")
    assert torch.equal(got, wanted) and moved() - before < 64 * 1024


def test_whisper_transcribes(tmp_path):
    sentence = "the quick brown fox jumps over the lazy dog"
    subprocess.run(["flite", "-voice", "slt", "-t", sentence, tmp_path / "said.wav"], check=True)
    with wave.open(str(tmp_path / "said.wav")) as file:
        sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
    processor = transformers.AutoProcessor.from_pretrained("openai/whisper-tiny")
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")
    heard = processor(sound, sampling_rate=16000, return_tensors="pt")
    wanted = model.generate(**heard, language="en")
    got = model.to("lanewise").generate(**heard.to("lanewise"), language="en").cpu()
    [text] = processor.batch_decode(got, skip_special_tokens=True)
    print(f"\n{text!r}")
    assert torch.equal(got, wanted) and "over the lazy dog" in text.lower()


def test_lora_follows_the_loss_of_the_cpu():
    torch.manual_seed(0)
    model, tokenizer = smollm()
    model = peft.get_peft_model(model, peft.LoraConfig(r=8, target_modules=["q_proj", "v_proj"]))
    text = (Path(__file__).parents[2] / "LICENSE").read_text()
    tokens = tokenizer(" ".join(text.split()), return_tensors="pt").input_ids

    def losses(model, device):
        optimizer = torch.optim.AdamW([x for x in model.parameters() if x.requires_grad], 1e-3)
        for step in range(50):
            ids = tokens[:, step % 5 * 40 :][:, : 24 + step % 7].to(device)
            optimizer.zero_grad()
            (loss := model(ids, labels=ids).loss).backward()
            optimizer.step()
            yield loss.item()

    got = np.array([*losses(copy.deepcopy(model).to("lanewise"), "lanewise")])
    wanted = np.array([*losses(model, "cpu")])
    print(f"\nfrom {got[0]:.3f} to {got[-1]:.3f}, at most {abs(got - wanted).max():.1e} off")
    np.testing.assert_allclose(got, wanted, atol=0.02)
    assert got[-5:].mean() < got[:5].mean() / 2


class LiveBytes(TorchDispatchMode):
    """The most that the tensors on the device hold together."""

    def __init__(self, tensors):
        super().__init__()
        self.storages, self.most = torch.utils.weak.WeakIdKeyDictionary(), 0
        self.add(tensors)

    def add(self, tree):
        for x in tree_leaves(tree):
            if torch.is_tensor(x) and x.device.type == "lanewise":
                self.storages[x.untyped_storage()] = x.untyped_storage().nbytes()
        self.most = max(self.most, sum(self.storages.values()))

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        self.add(result := op(*arguments, **options or {}))
        return result


def host_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_memory_stays_flat_over_2000_steps():
    gc.collect()
    torch.lanewise.empty_cache()
    torch.lanewise.reset_peak_memory_stats()
    config = transformers.GPT2Config(vocab_size=1000, n_embd=128, n_layer=2, n_head=4)
    model = transformers.GPT2LMHeadModel(config).to("lanewise")
    optimizer, lengths = torch.optim.AdamW(model.parameters()), random.Random(0)

    def step(length):
        ids = torch.randint(1000, (4, length)).to("lanewise")
        optimizer.zero_grad()
        model(ids, labels=ids).loss.backward()
        optimizer.step()

    marks = []
    for _ in range(4):
        for _ in range(500):
            step(lengths.randint(8, 128))
        torch.lanewise.synchronize()
        marks.append(
            (torch.lanewise.memory_allocated(), torch.lanewise.memory_reserved(), host_bytes())
        )
    peaks = torch.lanewise.max_memory_allocated(), torch.lanewise.max_memory_reserved()
    with LiveBytes([*model.parameters(), *optimizer.state.values()]) as live:
        step(128)
    print(f"\nMB allocated, reserved and on the host: {(np.array(marks) >> 20).tolist()}")
    print(f"peaks of {[each >> 20 for each in peaks]} MB for {live.most >> 20} in tensors")
    assert (np.array(marks[-1]) <= 1.02 * np.array(marks[1])).all()
    assert max(peaks) <= 1.5 * live.most
