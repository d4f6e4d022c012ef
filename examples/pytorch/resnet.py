"""Classifies a picture with ResNet-18."""

import argparse
from importlib.metadata import distribution
from pathlib import Path

import models
import timm
import torch
from PIL import Image


def main() -> None:
    cat = distribution("scikit-image").locate_file("skimage/data/chelsea.png")
    parser = argparse.ArgumentParser("examples/resnet", description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=cat, help="default: a cat")
    try:
        picture = Image.open(parser.parse_args().picture).convert("RGB")
    except OSError as error:
        parser.error(str(error))

    model = models.resnet()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    pixels = prepare(picture).unsqueeze(0)
    with torch.no_grad():
        scores = models.checked(torch.compile(model, backend="lanewise")(pixels), model(pixels))

    classes = timm.data.ImageNetInfo()
    for chance, number in zip(*scores[0].softmax(0).topk(3), strict=True):
        print(f"{chance:6.1%}  {classes.index_to_description(int(number))}")


if __name__ == "__main__":
    main()
