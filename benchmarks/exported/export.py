"""usage: -m exported.export FOLDER NAME...   Writes each case's program and its answer's sketch."""

import sys
from pathlib import Path

import lanewise.torch
import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch_mlir import fx

from exported import draws
from exported.cases import CASES, Case
from exported.functions import function_of, tensors, widened
from exported.sketch import bucket_sums

# By the result's type: a few of its roundings, through all layers of a model.
TOLERANCES = {torch.float32: 1e-3, torch.float16: 1e-2, torch.bfloat16: 3e-2}


def source_of(case: Case, inputs: list[torch.Tensor]) -> str:
    function = function_of(case)
    if case.by_lanewise:
        # Tracing takes the gradients apart, which an export would not.
        graph = make_fx(lambda *given: function(*given), tracing_mode="fake")(*inputs)
        return lanewise.torch.to_mlir(lambda *given: graph(*given), tuple(inputs))[0]

    class Model(torch.nn.Module):  # type: ignore[misc]  # The checker has no PyTorch.
        def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
            return function(*inputs)

    free = tuple(dict.fromkeys(range(x.ndim), torch.export.Dim.AUTO) for x in inputs)
    shapes = (free,) if case.dynamic else None
    return str(
        fx.export_and_import(
            Model(), *inputs, output_type="linalg-on-tensors", dynamic_shapes=shapes
        )
    )


def export(name: str, folder: Path) -> None:
    case = CASES[name]
    function, inputs = function_of(case), tensors(case, draws.arrays(case.inputs))
    source = source_of(case, inputs)
    result = function(*(x.to("meta") for x in inputs))
    if case.function == "integer_product":
        # As exact, and PyTorch's integer GEMM takes many minutes on a CPU.
        answer = (inputs[0].double() @ inputs[1].double()).int().numpy()
    else:
        answer = function(*map(widened, inputs)).numpy()
    np.savez(
        folder / f"{name}.npz",
        shape=answer.shape,
        nbytes=result.nbytes,
        sums=bucket_sums(answer),
        tolerance=TOLERANCES.get(result.dtype, 0),
    )
    # Last and at once, since it marks the export as complete.
    unfinished = folder / f"{name}.part"
    unfinished.write_text(source)
    unfinished.replace(folder / f"{name}.mlir")


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for each in sys.argv[2:]:
        print(f"Exporting {each}", file=sys.stderr)
        export(each, Path(sys.argv[1]))
