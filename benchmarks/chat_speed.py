"""Times the chat example, in turns with llama.cpp's Vulkan back end if that is given."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples" / "pytorch"))
import chat

PROMPT_TOKENS, DECODED_TOKENS, CHECKED_TOKENS, CONTEXT = 128, 16, 64, 2048


def ours(conversation: chat.Conversation, first: int) -> tuple[float, float]:
    """Tokens a second for a prompt, and for decoding. No prompt before may start with `first`."""
    start = time.perf_counter()
    next(conversation.continuation(range(first, first + PROMPT_TOKENS)))
    prompt = PROMPT_TOKENS / (time.perf_counter() - start)
    # As llama-bench does, from an empty cache.
    start = time.perf_counter()
    list(islice(conversation.continuation([first + 1]), DECODED_TOKENS))
    return prompt, DECODED_TOKENS / (time.perf_counter() - start)


def plain(conversation: chat.PlainConversation, first: int) -> tuple[float, float]:
    times = [time.perf_counter()]

    def take(_: int) -> bool:
        times.append(time.perf_counter())
        return True

    conversation.reply(range(first, first + PROMPT_TOKENS), 1, take)
    conversation.reply([first + 1], DECODED_TOKENS, take)
    return PROMPT_TOKENS / (times[1] - times[0]), (len(times) - 2) / (times[-1] - times[1])


def theirs(tool: Path, gguf: Path) -> tuple[float, float]:
    sizes = ["-p", str(PROMPT_TOKENS), "-n", str(DECODED_TOKENS), "-r", "1"]
    command = [str(tool), "-m", str(gguf), "-ngl", "99", "-fa", "1", "-o", "json", *sizes]
    # Unless it is named, ggml passes over lavapipe.
    environment = {"GGML_VK_VISIBLE_DEVICES": "0", **os.environ}
    prompt, decode = json.loads(subprocess.check_output(command, env=environment))
    return prompt["avg_ts"], decode["avg_ts"]


def check(conversation: chat.Conversation, folder: Path) -> None:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    prompt = AutoTokenizer.from_pretrained(folder).encode("The history of the bicycle begins")
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    options = {"max_new_tokens": CHECKED_TOKENS, "do_sample": False, "eos_token_id": None}
    wanted = model.generate(torch.tensor([prompt]), **options)[0, len(prompt) :].tolist()
    if list(islice(conversation.continuation(prompt), CHECKED_TOKENS)) != wanted:
        sys.exit("The greedy tokens are not PyTorch's")
    print(f"{CHECKED_TOKENS} greedy tokens equal PyTorch's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=chat.DEFAULT_MODEL)
    parser.add_argument("--weights", default="f16")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--check", action="store_true", help="compare with PyTorch in f32 first")
    parser.add_argument("--plain", action="store_true", help="time generate() on the device too")
    parser.add_argument("--llama-bench", nargs=2, type=Path, metavar=("TOOL", "GGUF"))
    args = parser.parse_args()
    folder = chat.folder_of(args.model)
    conversation = chat.Conversation(
        chat.load_program(folder, args.weights, CONTEXT, None), CONTEXT
    )
    if args.check:
        check(conversation, folder)
    ours(conversation, 1)
    unchanged = chat.PlainConversation(folder, args.weights, 0, None) if args.plain else None
    if unchanged:
        plain(unchanged, 1)
    rates: dict[str, list[tuple[float, float]]] = {"Lanewise": []}
    for turn in range(args.rounds):
        rates["Lanewise"].append(ours(conversation, 10 * (turn + 1)))
        if unchanged:
            rates.setdefault("generate()", []).append(plain(unchanged, 10 * (turn + 1)))
        if args.llama_bench:
            rates.setdefault("llama.cpp", []).append(theirs(*args.llama_bench))
    for name, measured in rates.items():
        prompt, decode = map(statistics.median, zip(*measured, strict=True))
        print(f"{name}: prompt {prompt:.1f}, decoding {decode:.1f} tokens a second")


if __name__ == "__main__":
    main()
