"""Ranks sentences by their similarity to the first, with MiniLM."""

import argparse

import lanewise
import models
import torch
from transformers import AutoTokenizer

SENTENCES = [
    "How do I make my program run faster?",
    "The soup needs a little more salt.",
    "Profile the code first, then speed up its hottest loop.",
    "She ran the race faster than anyone.",
    "A compiler turns source text into machine instructions.",
]
MOST_TOKENS = 512


def main() -> None:
    parser = argparse.ArgumentParser("examples/minilm", description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, metavar="SENTENCE")
    sentences = parser.parse_args().sentences
    if len(sentences) < 2:
        parser.error("give at least two sentences")

    model = models.MiniLM()
    tokenizer = AutoTokenizer.from_pretrained(models.MINILM)
    texts = [
        tokenizer(sentence, truncation=True, max_length=MOST_TOKENS, return_tensors="pt")
        for sentence in sentences
    ]
    calls = [[text["input_ids"], text["attention_mask"]] for text in texts]

    # One compiled program serves sentences of any length.
    length = {1: torch.export.Dim("length", max=MOST_TOKENS)}
    program = lanewise.torch.compile(model, calls[0], dynamic_shapes=[length, length])
    with torch.no_grad():
        vectors = torch.cat(
            [models.checked(torch.from_numpy(program(*inputs)), model(*inputs)) for inputs in calls]
        )

    print(sentences[0])
    ranking = sorted(zip(vectors[1:] @ vectors[0], sentences[1:], strict=True), reverse=True)
    for similarity, sentence in ranking:
        print(f"{similarity:6.2f}  {sentence}")


if __name__ == "__main__":
    main()
