"""Chats with a language model. Its weights, KV cache and sampling all stay on the device."""

import argparse
import hashlib
import json
import os
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import lanewise

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FAMILIES = "llama", "qwen2", "qwen3"
# A longer prompt is read in parts, which bounds the temporaries.
MOST_PREFILLED = 512
Take = Callable[[int], bool]
"""Gets each token, and tells whether to go on."""


def folder_of(name: str) -> Path:
    from huggingface_hub import snapshot_download

    wanted = ["*.json", "*.safetensors", "*.jinja", "*.txt", "*.model"]
    return Path(name if os.path.isdir(name) else snapshot_download(name, allow_patterns=wanted))


def is_written_out(folder: Path) -> bool:
    """Whether llama.py has the model."""
    return json.loads((folder / "config.json").read_text()).get("model_type") in FAMILIES


def load_program(
    folder: Path, precision: str, context: int, device: str | None
) -> lanewise.Program:
    """Compiles the model, unless an earlier run has saved it."""
    files = [*sorted(folder.glob("*.safetensors")), folder / "config.json"]
    files += [Path(__file__).with_name("llama.py"), Path(lanewise._native.__file__)]
    stamps = [(str(file.resolve()), file.stat().st_mtime_ns) for file in files]
    key = hashlib.sha256(repr((stamps, context, device, lanewise.devices())).encode()).hexdigest()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lanewise" / "chat"
    # One folder for each precision, since each holds a model's weights.
    saved = cache / precision
    if (saved / key).exists():
        return lanewise.load(saved, device=device)

    import llama
    from transformers import AutoModelForCausalLM

    print("Compiling the model, which later runs need not do", file=sys.stderr)
    model = AutoModelForCausalLM.from_pretrained(folder)
    program = llama.compile(model, precision, context, device=device)
    for old in saved.glob("?" * len(key)):
        old.unlink()
    program.save(saved)
    (saved / key).touch()
    return program


class Conversation:
    """Knows which tokens the program's KV cache holds, and reads only those that are new."""

    def __init__(
        self,
        program: lanewise.Program,
        context: int,
        temperature: float = 0,
        seed: int | None = None,
    ) -> None:
        self._prefill, self._decode = program["prefill"], program["decode"]
        self._context, self._temperature = context, temperature
        self._random = random.Random(seed)
        self._cached: list[int] = []

    def _read(self, tokens: Sequence[int]) -> int:
        function = self._decode if len(tokens) == 1 and self._cached else self._prefill
        following = function(
            list(tokens), len(self._cached), self._temperature, self._random.getrandbits(31)
        )
        self._cached += tokens
        return int(following[0])

    def continuation(self, prompt: Sequence[int]) -> Iterator[int]:
        """The tokens that follow, until the context is full."""
        if not 0 < len(prompt) <= self._context:
            raise lanewise.Error(
                f"the conversation has {len(prompt)} tokens, and --context is {self._context}"
            )
        pairs = zip(self._cached, prompt[:-1], strict=False)
        self._cached = [old for old, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
        for start in range(len(self._cached), len(prompt), MOST_PREFILLED):
            token = self._read(prompt[start : start + MOST_PREFILLED])
        yield token
        while len(self._cached) < self._context:
            yield (token := self._read([token]))

    def reply(self, prompt: Sequence[int], most: int, take: Take) -> None:
        all(map(take, islice(self.continuation(prompt), most)))


class PlainConversation:
    """Any causal model of Hugging Face's, through its own `generate()` on the PyTorch device."""

    def __init__(self, folder: Path, precision: str, temperature: float, seed: int | None) -> None:
        import torch
        import torch_lanewise  # noqa: F401
        from transformers import AutoModelForCausalLM

        if precision not in (dtypes := {"f32": torch.float32, "f16": torch.float16}):
            raise lanewise.Error(
                f"{precision} weights are only for a Llama or Qwen without --plain"
            )
        self._model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtypes[precision])
        self._model.to("lanewise")
        sampling = {"temperature": temperature, "min_p": 0.1, "top_k": 0, "top_p": 1.0}
        self._settings = {"do_sample": temperature > 0, **(sampling if temperature else {})}
        torch.manual_seed(random.Random(seed).getrandbits(63))

    def reply(self, prompt: Sequence[int], most: int, take: Take) -> None:
        import torch

        def is_done(tokens: Any, *_: Any, **__: Any) -> Any:
            return torch.tensor([not take(int(tokens[0, -1]))], device="lanewise")

        ids = torch.tensor([prompt], device="lanewise")
        self._model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=most,
            stopping_criteria=[is_done],
            **self._settings,
        )


def answer(
    conversation: Conversation | PlainConversation,
    tokenizer: Any,
    messages: list[dict[str, str]],
    most: int,
) -> str:
    """Prints the reply as it comes."""
    if tokenizer.chat_template:
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False
        )
    else:
        prompt = tokenizer.encode("".join(message["content"] for message in messages))
    tokens: list[int] = []
    shown, times = "", [time.perf_counter()]

    def take(token: int) -> bool:
        nonlocal shown
        times.append(time.perf_counter())
        if token == tokenizer.eos_token_id:
            return False
        tokens.append(token)
        # A token may end inside a character.
        text = tokenizer.decode(tokens, skip_special_tokens=True).rstrip("\ufffd")
        print(text[len(shown) :], end="", flush=True)
        shown = text
        return True

    conversation.reply(prompt, most, take)
    print()
    if len(times) > 2:
        rate = (len(times) - 2) / (times[-1] - times[1])
        print(
            f"[first token after {times[1] - times[0]:.2f} s, then {rate:.1f} a second]",
            file=sys.stderr,
        )
    return shown


def questions(given: Sequence[str]) -> Iterator[str]:
    yield from given
    try:
        while not given:
            yield input("> ")
    except EOFError:
        print()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser("examples/chat", description=__doc__)
    parser.add_argument("messages", nargs="*", metavar="MESSAGE", help="default: ask for them")
    parser.add_argument(
        "--model",
        default=DEFAULT_MODEL,
        help="a name on Hugging Face, or a folder",
    )
    parser.add_argument(
        "--plain", action="store_true", help="use generate(), as for models but Llama and Qwen"
    )
    parser.add_argument("--weights", choices=("f32", "f16", "int8", "int4"), default="f16")
    parser.add_argument("--temperature", type=float, default=0.7, help="0 is greedy; default: 0.7")
    parser.add_argument("--seed", type=int)
    parser.add_argument(
        "--tokens", type=positive, default=256, help="the most in a reply; default: 256"
    )
    parser.add_argument(
        "--context", type=positive, default=2048, help="tokens in the KV cache; default: 2048"
    )
    parser.add_argument("--device", help="an index or a part of a name; default: the best")
    args = parser.parse_args()
    if not args.temperature >= 0:
        parser.error("--temperature may not be negative")

    from transformers import AutoTokenizer

    folder = folder_of(args.model)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    conversation: Conversation | PlainConversation
    if args.plain or not is_written_out(folder):
        if args.device:
            parser.error("--device is only for a Llama or Qwen without --plain")
        conversation = PlainConversation(folder, args.weights, args.temperature, args.seed)
    else:
        program = load_program(folder, args.weights, args.context, args.device)
        conversation = Conversation(program, args.context, args.temperature, args.seed)
    messages = []
    for question in questions(args.messages):
        messages.append({"role": "user", "content": question})
        reply = answer(conversation, tokenizer, messages, args.tokens)
        messages.append({"role": "assistant", "content": reply})


if __name__ == "__main__":
    try:
        main()
    except (lanewise.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
