"""The liger-kernel package, unchanged: each of its ops against plain PyTorch, and a Llama."""

import contextlib
import copy
import math

import lanewise
import pytest
import torch
import torch.nn.functional as F
import torch_lanewise  # noqa: F401
import transformers
from liger_kernel import ops
from liger_kernel.transformers import apply_liger_kernel_to_llama

WORDS, WIDTH = 300, 48
LABELS = torch.tensor([3, -100, 250, 12, 0, 299])
IDS = torch.tensor([[5, 1, 5], [7, 299, 0]])
EXPERTS = torch.tensor([[0, 1], [3, 1], [2, 0], [1, 3], [0, 3], [1, 2]], dtype=torch.int32)
ANGLES = torch.arange(5.0)[:, None] * torch.linspace(0.1, 1, 8)
TURNS = ANGLES.repeat(1, 2)
TEACHER = torch.arange(6.0 * WORDS).sin().view(6, WORDS)
ADVANTAGES, TOP_IDS = torch.tensor([1.5, -0.5]), torch.arange(4).expand(2, 3, 4)
TOP = torch.tensor([0.3, 0.2, 0.1, 0.05]).expand(2, 3, 4)
ROWS, LOGITS, HEAD = (2, 5, WIDTH), (6, WORDS), [(6, WIDTH), (WORDS, WIDTH)]
HEADS = [(2, 4, 5, 16), (2, 2, 5, 16)]


def norm(x):
    return F.rms_norm(x, x.shape[-1:], eps=1e-6)


def rotated(x, turns):
    first, second = x.chunk(2, -1)
    return x * turns.cos() + torch.cat([-second, first], -1) * turns.sin()


def rotated_in_pairs(x):
    pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * torch.exp(1j * ANGLES)[:, None]).flatten(-2)


def divergence(p, q):
    return (p * (p / q).log()).sum() / len(p)


def jensen_shannon(p, q):
    return (divergence(p, (p + q) / 2) + divergence(q, (p + q) / 2)) / 2


def sparsemax(x):
    levels = (x.sort(-1, descending=True).values.cumsum(-1) - 1) / torch.arange(1, x.shape[-1] + 1)
    return (x - levels.amax(-1, keepdim=True)).relu()


def gated(x, gate, up, down):
    return (F.silu(x @ gate.mT) * (x @ up.mT)) @ down.mT


def mixture(x, gate_and_up, down, shares):
    each = gated(x, *gate_and_up.chunk(2, 1), down)
    return (each[EXPERTS.long(), torch.arange(6)[:, None]] * shares[..., None]).sum(1)


def near_attention(q, k, v):
    at = torch.arange(q.shape[2])
    return F.scaled_dot_product_attention(q, k, v, (at - at[:, None]).abs() <= 3)


def mixed_attention(scores, weight):
    causal = scores.masked_fill(torch.ones(9, 9).triu(1).bool(), -math.inf).softmax(-1)
    return F.conv2d(F.pad(causal, (1, 1, 2, 0)), weight).tril()


def coefficients(x, phi, b, *scales):
    parts = zip(
        (norm(x.flatten(1)) @ phi).split([4, 4, 16], 1), scales, b.split([4, 4, 16]), strict=True
    )
    before, after, logits = (mix * scale + bias for mix, scale, bias in parts)
    shares = logits.view(-1, 4, 4).softmax(-1) + 1e-6
    for dim in (1, 2, 1, 2, 1):
        shares = shares / (shares.sum(dim, keepdim=True) + 1e-6)
    return before.sigmoid(), 2 * after.sigmoid(), shares


def chosen(logits):
    return logits.log_softmax(-1).gather(-1, IDS[..., None])[..., 0]


def centred_scores(x, weight):
    logs = (x @ weight.T).log_softmax(-1)
    head = logs.gather(-1, TOP_IDS)
    tail = (1 - TOP.sum(-1, True)) / (1 - head.exp().sum(-1, True))
    expected = ((TOP - tail * head.exp()).detach() * head).sum(-1)
    expected = expected + (tail * logs.exp() * logs).sum(-1).detach()
    return -(ADVANTAGES[:, None] * (chosen(logs) - expected)).mean()


def apply(name, *arguments):
    """Moves the constants beside the first argument."""
    moved = [x.to("lanewise") if torch.is_tensor(x) else x for x in arguments]
    return getattr(ops, name).apply(*moved)


class Gated(torch.nn.Module):
    def forward(self, x):
        return apply("LigerSiLUMulFunction", x, x.cos())


# The shapes of the inputs, Liger's arguments from them, and PyTorch's answer.
CASES = {
    "GrpoLossFunction": (
        [(2, 4, WORDS)],
        lambda x: (x, None, None, IDS, ADVANTAGES, torch.ones_like(IDS), 1.0, 0.0, 0.2, 0.2, False),
        lambda x: -(((y := chosen(x[:, :-1])) - y.detach()).exp() * ADVANTAGES[:, None]).mean(),
    ),
    "LigerAttnResFunction": (
        [(3, *ROWS), (WIDTH,), (WIDTH,)],
        lambda *x: (*x, 1e-6),
        lambda v, q, w: (((norm(v) * w) @ q).softmax(0)[..., None] * v).sum(0),
    ),
    "LigerCrossEntropyFunction": (
        [LOGITS],
        lambda x: (x, LABELS, None, -100, 0.0, 0.1),
        lambda x: F.cross_entropy(x, LABELS, label_smoothing=0.1),
    ),
    "LigerDyTFunction": (
        [ROWS, (1,), (WIDTH,), (WIDTH,)],
        None,
        lambda x, a, w, b: (a * x).tanh() * w + b,
    ),
    "LigerEmbeddingFunction": ([(WORDS, WIDTH)], lambda w: (w, IDS), lambda w: w[IDS]),
    "LigerFusedAddRMSNormFunction": (
        [ROWS, ROWS, (WIDTH,)],
        lambda *x: (*x, 1e-6),
        lambda x, r, w: (norm(x + r) * w, x + r),
    ),
    "LigerFusedCETVDFunction": (
        [LOGITS],
        lambda x: (x, TEACHER, LABELS),
        lambda x: (
            F.cross_entropy(x, LABELS, reduction="none"),
            (x.softmax(1) - TEACHER.softmax(1)).abs().sum(1) / 2 * (LABELS >= 0),
        ),
    ),
    "LigerFusedGateUpSiLUMulFunction": (
        [(6, WIDTH)],
        None,
        lambda x: F.silu(x[..., :24]) * x[..., 24:],
    ),
    "LigerFusedLinearCrossEntropyFunction": (
        HEAD,
        lambda *x: (*x, LABELS),
        lambda x, w: F.cross_entropy(x @ w.T, LABELS),
    ),
    "LigerFusedLinearJSDFunction": (
        HEAD,
        lambda *x: (*x, torch.eye(6), TEACHER.T.contiguous()),
        lambda x, w: jensen_shannon((x @ w.T).softmax(1), TEACHER.softmax(1)),
    ),
    "LigerFusedLinearKLDivFunction": (
        HEAD,
        lambda *x: (*x, TEACHER.softmax(1)),
        lambda x, w: divergence(TEACHER.softmax(1), (x @ w.T).softmax(1)),
    ),
    "LigerFusedLinearScaledCrossEntropyFunction": (
        HEAD,
        lambda *x: (*x, LABELS, 2.0),
        lambda x, w: F.cross_entropy(x @ w.T / 2, LABELS, reduction="none"),
    ),
    "LigerFusedLinearScoreCenteringFunction": (
        [(2, 3, WIDTH), (WORDS, WIDTH)],
        lambda *x: (*x, IDS, torch.ones(2, 3), ADVANTAGES, -torch.ones(2, 3), TOP_IDS, TOP.log()),
        centred_scores,
    ),
    "LigerFusedMoEFunction": (
        [(6, 64), (4, 64, 64), (4, 64, 32), (6, 2)],
        lambda x, up, down, shares: (x, up, down, EXPERTS, shares),
        mixture,
    ),
    "LigerFusedNeighborhoodAttentionFunction": ([(1, 2, 20, 16)] * 3, None, near_attention),
    "LigerGELUMulFunction": ([ROWS, ROWS], None, lambda a, b: F.gelu(a, approximate="tanh") * b),
    "LigerGroupNormFunction": (
        [(2, 6, WIDTH), (6,), (6,)],
        lambda *x: (*x, 6, 3, 1e-5),
        lambda x, w, b: F.group_norm(x, 3, w, b),
    ),
    "LigerJSDFunction": (
        [LOGITS],
        lambda x: (x.log_softmax(1), TEACHER.log_softmax(1)),
        lambda x: jensen_shannon(x.softmax(1), TEACHER.softmax(1)),
    ),
    "LigerKLDivLossFunction": (
        [LOGITS],
        lambda x: (x.log_softmax(1), TEACHER.softmax(1)),
        lambda x: divergence(TEACHER.softmax(1), x.softmax(1)),
    ),
    "LigerLayerNormFunction": (
        [ROWS, (WIDTH,), (WIDTH,)],
        lambda *x: (*x, 1e-5),
        lambda x, w, b: F.layer_norm(x, w.shape, w, b),
    ),
    "LigerLlama4RopeFunction": (
        [(2, 5, 4, 16), (2, 5, 2, 16)],
        lambda *x: (*x, torch.exp(1j * ANGLES)),
        lambda *x: [*map(rotated_in_pairs, x)],
    ),
    "LigerMHCCoeffsFunction": (
        [(6, 4, 16), (64, 24), (24,), (), (), ()],
        lambda *x: (*x, True, 3, 1e-6, 0.0, 1e-6, 2.0),
        coefficients,
    ),
    "LigerMHCPostResFunction": (
        [(6, 4, WIDTH), (6, WIDTH), (6, 4), (6, 4, 4)],
        None,
        lambda x, out, after, shares: shares @ x + after[..., None] * out[:, None],
    ),
    "LigerMHCPreFunction": ([(6, 4, WIDTH), (6, 4)], None, lambda x, h: (h[..., None] * x).sum(1)),
    "LigerMLPFunction": ([ROWS, (64, WIDTH), (64, WIDTH), (WIDTH, 64)], None, gated),
    "LigerModulatedRMSNormFunction": (
        [ROWS, (WIDTH,), (2, WIDTH), (2, WIDTH)],
        lambda *x: (*x, 1e-6),
        lambda x, w, scale, shift: (1 + scale[:, None]) * norm(x) * w + shift[:, None],
    ),
    "LigerMultiTokenAttentionFunction": (
        [(2, 2, 9, 9), (2, 2, 3, 3)],
        lambda *x: (*x, None, 1, 1),
        mixed_attention,
    ),
    "LigerPolyNormFunction": (
        [ROWS, (3,), ()],
        None,
        lambda x, w, b: sum(w[i] * norm(x ** (3 - i)) for i in range(3)) + b,
    ),
    "LigerQwen2VLMRopeFunction": (
        HEADS,
        lambda *x: (*x, *(f(TURNS).expand(3, 2, 5, 16) for f in (torch.cos, torch.sin)), [2, 3, 3]),
        lambda *x: [rotated(each, TURNS) for each in x],
    ),
    "LigerRMSNormFunction": ([ROWS, (WIDTH,)], lambda *x: (*x, 1e-6), lambda x, w: norm(x) * w),
    "LigerReLUSquaredFunction": ([ROWS], None, lambda x: x.relu() ** 2),
    "LigerRopeFunction": (
        HEADS,
        lambda *x: (*x, TURNS.cos()[None], TURNS.sin()[None]),
        lambda *x: [rotated(each, TURNS) for each in x],
    ),
    "LigerSiLUMulFunction": ([ROWS, ROWS], None, lambda a, b: F.silu(a) * b),
    "LigerSoftmaxFunction": ([LOGITS], None, lambda x: x.softmax(1)),
    "LigerSparsemaxFunction": ([LOGITS], lambda x: (x, -1), sparsemax),
    "LigerStridedRopeFunction": (
        [(5, 2, 4, 16), (5, 2, 2, 16)],
        lambda *x: (*x, TURNS.cos(), TURNS.sin()),
        lambda *x: [rotated(each, TURNS[:, None, None]) for each in x],
    ),
    "LigerTiledMLPFunction": (
        [ROWS],
        lambda x: (Gated.forward, Gated(), x, 2),
        lambda x: F.silu(x) * x.cos(),
    ),
    "LigerTVDLossFunction": (
        [LOGITS],
        lambda x: (x.softmax(1), TEACHER.softmax(1)),
        lambda x: (x.softmax(1) - TEACHER.softmax(1)).abs().sum() / 12,
    ),
    "LigerVocabParallelCEFunction": (
        [(3, 2, WORDS)],
        lambda x: (x, LABELS.view(3, 2), None, -100, 0.0, "pytorch", "global"),
        lambda x: F.cross_entropy(x.flatten(0, 1), LABELS, reduction="none").view(3, 2),
    ),
}


# Each raises, in Liger's own Python.
FAILING = {
    "LigerDyTFunction": "its backward pass asks only CUDA, XPU and NPU for their number of cores",
    "LigerMLPFunction": "it asserts `is_cuda`",
    "LigerFusedLinearScaledCrossEntropyTPFunction": "it needs `torch.distributed`",
}
CASES["LigerFusedLinearScaledCrossEntropyTPFunction"] = (
    HEAD,
    lambda *x: (*x, LABELS, None),
    lambda x, w: F.cross_entropy(x @ w.T, LABELS, reduction="none"),
)


def test_every_op_has_a_case():
    assert set(CASES) == {name for name in dir(ops) if name.endswith("Function")}


def with_gradients(function, inputs, count=None):
    leaves = [x.clone().requires_grad_() for x in inputs]
    results = function(*(x * 1 for x in leaves))
    results = ([results] if torch.is_tensor(results) else results)[:count]
    kept = [y.detach().cpu().clone() for y in results]
    seeds = [torch.arange(y.numel()).cos().view(y.shape).to(y) for y in results]
    torch.autograd.backward(results, seeds)
    return kept, [x.grad.cpu() for x in leaves]


@pytest.mark.parametrize("name", CASES)
def test_an_op_agrees_forward_and_backward(name):
    shapes, arguments, plain = CASES[name]
    torch.manual_seed(0)
    inputs = [torch.randn(shape) / 2 for shape in shapes]
    wanted = with_gradients(plain, inputs)
    with pytest.raises(Exception) if name in FAILING else contextlib.nullcontext():
        got = with_gradients(
            lambda *x: apply(name, *(arguments(*x) if arguments else x)),
            [x.to("lanewise") for x in inputs],
            len(wanted[0]),
        )
    if name in FAILING:
        pytest.xfail(FAILING[name])
    for x, y in zip([*got[0], *got[1]], [*wanted[0], *wanted[1]], strict=True):
        torch.testing.assert_close(x, y, rtol=1e-3, atol=1e-4 * y.abs().max().item())


def test_a_patched_llama_trains_with_the_same_loss():
    def losses(model, device):
        optimizer, found = torch.optim.AdamW(model.to(device).parameters(), 1e-3), []
        for batch in batches.to(device):
            (loss := model(input_ids=batch, labels=batch).loss).backward()
            optimizer.step()
            optimizer.zero_grad()
            found.append(loss.item())
        return torch.tensor(found)

    torch.manual_seed(0)
    batches = torch.randint(1000, (2, 4, 33)).repeat(10, 1, 1)
    plain = transformers.LlamaForCausalLM(transformers.LlamaConfig(
        vocab_size=1000, hidden_size=96, intermediate_size=200, num_hidden_layers=2,
        num_attention_heads=4, num_key_value_heads=2,
    ))  # fmt: skip
    patched = copy.deepcopy(plain)
    wanted = losses(plain, "cpu")
    apply_liger_kernel_to_llama(model=patched)
    with lanewise.triton.recording() as launches:
        got = losses(patched, "lanewise")
    print(
        f"{len({each.name for each in launches})} kernels, {(got - wanted).abs().max():.1e} apart"
    )
    assert len({each.name for each in launches}) >= 6 and wanted[-1] < 0.8 * wanted[0]
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)
