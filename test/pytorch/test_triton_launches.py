"""Launches of Triton kernels: errors, reports, reuse, and joining a graph."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import lanewise
import pytest
import torch
import torch_lanewise  # noqa: F401
import triton
import triton.language as tl
from answers import assert_same, fast
from triton_fuzz import trials

sys.path.append(str(Path(__file__).parents[2] / "examples/triton"))
import attention
import gemm
import rows


def draw(*shape, dtype=torch.float32):
    return torch.randn(shape).to("lanewise", dtype)


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return f"test_triton_launches.py:{first + next(i for i, x in enumerate(lines) if text in x)}"


@triton.heuristics({"BLOCK": lambda arguments: 32})
@triton.jit
def _add(x, y, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(x + at, at < count)
    total += tl.load(y + at, at < count)
    tl.store(y + at, total, at < count)


def add(x, y, count=None):
    count = y.numel() if count is None else count
    _add[lambda sizes: (triton.cdiv(count, sizes["BLOCK"]),)](x, y, count)
    return y


@pytest.mark.parametrize("targets", [[None], trials.TARGETS[1:]], ids=["device", "simulator"])
def test_random_kernels_agree_with_the_interpreter(targets):
    counts, faults = trials.run(range(20), targets=targets)
    assert not faults and counts["equal"] > 40 and counts["refused rightly"]


@pytest.mark.parametrize("sizes", [(64, 128, 96), (67, 45, 130), (1, 1, 1)])
def test_the_example_gemm(sizes, monkeypatch):
    monkeypatch.setattr(gemm.gemm_kernel, "configs", gemm.gemm_kernel.configs[2:])
    m, n, k = sizes
    a, b = draw(m, k, dtype=torch.float16), draw(n, k, dtype=torch.float16).T
    assert_same(gemm.gemm(a, b).cpu(), (a.cpu().float() @ b.cpu().float()).half())


@pytest.mark.parametrize("is_causal", [False, True])
def test_the_example_attention(is_causal):
    q, k, v = draw(3, 2, 45, 16)
    wanted = torch.nn.functional.scaled_dot_product_attention(
        q.cpu(), k.cpu(), v.cpu(), is_causal=is_causal
    )
    assert_same(attention.attention(q, k, v, is_causal, (16, 16)).cpu(), wanted)


@pytest.mark.parametrize("shape", [(8, 128), (7, 100)])
def test_the_examples_by_rows(shape, monkeypatch):
    for kernel in rows.softmax_kernel, rows.layer_norm_kernel:
        monkeypatch.setattr(kernel, "configs", kernel.configs[:2])
    x = draw(*shape)
    assert_same(rows.softmax(x).cpu(), x.cpu().softmax(1))
    wanted = torch.layer_norm(x.cpu(), shape[1:], x[0].cpu(), x[1].cpu())
    assert_same(rows.layer_norm(x, x[0], x[1]).cpu(), wanted)


@pytest.mark.parametrize("target, threads", [("lavapipe", 8), ("nvidia-ampere", 256)])
def test_a_cpu_reduces_a_row_in_one_subgroup(target, threads):
    x = draw(2, 1024)
    with lanewise.triton.recording() as launches:
        rows.softmax_kernel.fn[2,](x, x * 0, 2, 1024, 1024, 1)
    [kernel] = json.loads(launches[0].explain("--target", target, "--json"))["kernels"]
    assert kernel["workgroup_size"] == [threads, 1, 1]


def test_the_examples_get_tensor_cores_and_wide_accesses():
    a, q = draw(128, 256, dtype=torch.float16), draw(1, 128, 64, dtype=torch.float16)
    with lanewise.triton.recording() as launches:
        gemm.gemm_kernel.fn[4,](a, a, a * 0, 128, 128, 256, 256, 1, 1, 256, 64, 64, 32)
        attention.attention(q, q, q, tile=(32, 32))
    for launch in launches:
        [kernel] = json.loads(launch.explain("--target", "nvidia-ampere", "--json"))["kernels"]
        step = kernel["meter"]["step"]
        assert step["matrix_multiply_adds"] and step["barriers"] == 2
        assert step["sectors_fetched"] == step["sectors_used"] and not step["bank_conflicts"]


def test_the_page_shows_pythons_lines(tmp_path):
    with lanewise.triton.recording() as launches:
        add(draw(64), draw(64))
    assert "_add" in launches[0].explain("--html", tmp_path / "page.html")
    assert "vector.transfer_read" in (tmp_path / "page.html").read_text()


def test_changing_sizes_need_few_programs_and_no_checks():
    with lanewise.triton.recording() as launches:
        for count in range(2, 200, 5):
            x, y = draw(count), draw(count)
            wanted = x.cpu() + y.cpu()
            assert_same(add(x, y).cpu(), wanted)
    sources = {each.source for each in launches}
    assert len(sources) <= 5 and not any("cf.assert" in each for each in sources)


def test_arguments_overlap_and_a_grid_may_be_empty():
    x = draw(41)
    wanted = torch.cat([x[:21], x[21:] + x[1:21]]).cpu()
    add(x[1:], x[21:])
    add(x, x[:0])
    assert_same(x.cpu(), wanted)
    assert_same(add(x, x).cpu(), 2 * wanted)


def test_an_access_out_of_range_names_its_line_and_harms_nothing():
    x, y, neighbour = draw(40), draw(40), draw(40)
    before = neighbour.cpu()
    add(x, y)
    add(x, y[1:], 40)
    with pytest.raises(lanewise.Error, match=f"{line_of(_add.fn, 'total +=')}.*storage of `y`"):
        torch.lanewise.synchronize()
    assert torch.equal(neighbour.cpu(), before)


@triton.jit
def _faulty(x, numbers, FAULT: tl.constexpr):
    first = tl.load(numbers)
    if FAULT == "assembly":
        tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [first], tl.int32, False, 1)
    elif FAULT == "print":
        tl.device_print("first", first)
    elif FAULT == "address":
        tl.store(x, tl.load(first.to(tl.pointer_type(tl.float32))))
    elif FAULT == "escape":
        tl.store(numbers, x.to(tl.int64))
    elif FAULT == "external":
        tl.store(x, tl.extra.cuda.libdevice.j0(tl.load(x)))
    elif FAULT == "assertion":
        tl.device_assert(tl.arange(0, 4) < first, "too {few}")
    elif FAULT == "hint":
        tl.store(x + tl.multiple_of(first, 2), 1)
    elif FAULT == "atomic":
        tl.atomic_add(x + first * tl.arange(0, 4), 1)
    else:
        tl.store(
            x + tl.arange(0, 4), tl.gather(tl.arange(0, 2), first + tl.zeros((4,), tl.int32), 0)
        )


@pytest.mark.parametrize(
    "fault, line, message",
    [
        ("assembly", "inline_asm", "inline assembly .* `tl` ops"),
        ("print", "device_print", "no output stream"),
        ("address", "pointer_type", "pass the tensor as an argument"),
        ("escape", "x.to(tl.int64)", "store an offset"),
        ("external", "j0", "no external function j0f"),
        ("assertion", "device_assert", "too {few}"),
        ("hint", "first = ", "breaks its `multiple_of`"),
        ("atomic", "atomic_add", "outside the storage of `x`"),
        ("gather", "tl.gather", "out of range"),
    ],
)
def test_errors_have_their_line(fault, line, message):
    with pytest.raises(lanewise.Error, match=f"{line_of(_faulty, line)}.*{message}"):
        _faulty[1,](draw(8), torch.tensor([3], device="lanewise"), fault, debug=True)
        torch.lanewise.synchronize()


def test_a_tensor_on_the_cpu_is_named():
    with pytest.raises(
        lanewise.Error, match=r'`x` of _add is on cpu; move it with .to\("lanewise"'
    ):
        add(torch.ones(4), draw(4))


def test_the_race_check():
    x = draw(200)
    with lanewise.triton.checking_races("nvidia"):
        add(x[:100], x[100:])
        with pytest.raises(lanewise.Error, match=r"race in _add: .* of `x`"):
            add(x[:100], x[1:101])


@triton.jit
def _square(x, y, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < count)
    tl.store(y + at, value * value, at < count)
    tl.atomic_max(y + count, tl.max(tl.where(at < count, value, 0)))


@torch.library.triton_op("tests::square", mutates_args=())
def square(x: torch.Tensor) -> torch.Tensor:
    y = x.new_zeros(x.numel() + 1)
    torch.library.wrap_triton(_square)[(triton.cdiv(x.numel(), 64),)](x, y, x.numel(), 64)
    return y


def with_launches(x):
    y = x.cos()
    add(x[1], y[2])
    return square(gemm.gemm(y, x.T)) + 1


def without_launches(x):
    y = x.cos()
    y[2] += x[1]
    z = (y @ x.T).flatten()
    return torch.cat([z * z, z.max().relu()[None]]) + 1


@pytest.mark.parametrize("way", ["static", "dynamic", "export"])
def test_a_kernel_joins_the_graph(way, monkeypatch, tmp_path):
    monkeypatch.setattr(gemm.gemm_kernel, "configs", gemm.gemm_kernel.configs[2:])
    if way == "export":
        rows = torch.export.Dim("rows", min=4, max=1000)
        lanewise.torch.compile(with_launches, torch.ones(5, 40), ({0: rows},)).save(tmp_path / "it")
        program = lanewise.load(tmp_path / "it")
    else:
        program = fast(with_launches, dynamic=way == "dynamic", fullgraph=True)
    for x in draw(5, 40), draw(37, 40):
        program(x)
        with lanewise.triton.recording() as launches:
            assert_same(program(x).cpu(), without_launches(x.cpu()), 1e-3)
        assert not launches


def test_a_compiled_kernel_reaches_all_of_an_inputs_storage():
    x, y = draw(3, 20), draw(30)
    wanted = y.cpu() + x.cpu().flatten()[5:35]
    fast(add, fullgraph=True)(x[:, 5:], y)
    assert_same(y.cpu(), wanted)


def test_a_process_without_the_device_keeps_its_back_end():
    code = """if True:
        import sys, triton
        ours = triton.backends.backends["lanewise"].driver
        print(ours.is_active(), "torch" in sys.modules)
        import torch_lanewise
        print(triton.runtime.driver.active.get_current_target().backend)"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False False\nlanewise\n"
