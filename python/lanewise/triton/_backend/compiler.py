"""Stops at Triton's own IR. The tile program is written at a launch, whose numbers it uses."""

import json
from dataclasses import astuple, dataclass, fields
from types import ModuleType
from typing import Any

from triton._C.libtriton import ir, passes
from triton.backends import compiler

NAME = "lanewise"


@dataclass(frozen=True)
class Options:
    # Hints for other back ends, which kernels and the autotuner pass.
    num_warps: int = 4
    num_ctas: int = 1
    num_stages: int = 3
    maxnreg: int | None = None
    launch_pdl: bool = False
    launch_cooperative_grid: bool = False
    extern_libs: Any = None
    ir_override: str | None = None
    # What Triton's front end asks.
    enable_fp_fusion: bool = False
    debug: bool = False
    sanitize_overflow: bool = True
    supported_fp8_dtypes: tuple[str, ...] = ("fp8e4nv", "fp8e5")
    deprecated_fp8_dot_operand_dtypes: tuple[str, ...] = ()
    default_dot_input_precision: str = "ieee"
    allowed_dot_input_precisions: tuple[str, ...] = ("ieee", "tf32", "tf32x3", "bf16x3", "bf16x6")
    max_num_imprecise_acc_default: int = 0
    instrumentation_mode: str = ""
    fpsan_homomorphic_casts: bool = False
    backend_name: str = NAME
    arch: str = ""

    def hash(self) -> str:
        return repr(astuple(self))


def _simplify(module: Any, metadata: dict[str, Any]) -> Any:
    steps = ir.pass_manager(module.context)
    for add in (
        passes.common.add_inliner,
        passes.ttir.add_rewrite_tensor_descriptor_to_pointer,
        passes.common.add_canonicalizer,
        passes.ttir.add_combine,
        passes.common.add_cse,
        passes.common.add_symbol_dce,
        passes.ttir.add_loop_unroll,
        passes.common.add_licm,
    ):
        add(steps)
    steps.run(module, "make_ttir")
    return module


def _pack(module: Any, metadata: dict[str, Any]) -> bytes:
    name = module.get_entry_func_name()
    metadata.update(name=name, shared=0, warp_size=metadata["target"].warp_size)
    # MLIR prints an op that does not verify in the generic form, which needs no dialect to read.
    module.set_attr("generic", ir.builder(module.context).get_unit_attr())
    code = {"name": name, "fuses": metadata["enable_fp_fusion"], "ir": module.str()}
    return json.dumps(code).encode()


class Backend(compiler.BaseBackend):  # type: ignore[misc]
    binary_ext = NAME

    @staticmethod
    def supports_target(target: Any) -> bool:
        return bool(target.backend == NAME)

    def hash(self) -> str:
        # Triton adds the text of its own back ends to the key, but not that of others.
        with open(__file__, encoding="utf-8") as file:
            return file.read()

    def parse_options(self, options: dict[str, Any]) -> Options:
        known = {each.name: options.get(each.name) for each in fields(Options)}
        return Options(**{name: x for name, x in known.items() if x is not None})

    def add_stages(self, stages: dict[str, Any], options: Options, language: Any) -> None:
        stages.update({"ttir": _simplify, NAME: _pack})

    def load_dialects(self, context: Any) -> None:
        """Triton's own are enough."""

    def get_module_map(self) -> dict[str, ModuleType]:
        from triton.language.extra.cuda import libdevice

        return {"triton.language.extra.libdevice": libdevice}

    def get_codegen_implementation(self, options: Options) -> dict[str, Any]:
        return {"min_dot_size": lambda left, right: (1, 1, 1)}

    def pack_metadata(self, metadata: Any) -> tuple[()]:
        return ()
