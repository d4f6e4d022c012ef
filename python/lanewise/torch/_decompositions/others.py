"""Statistics, distances, and small ops that PyTorch has only as kernels."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .table import count_to, decomposes, wide

aten = torch.ops.aten


def _of_rank(x: Tensor, dim: int, keepdim: bool, rank_in: Any) -> tuple[Tensor, Tensor]:
    """The value and the index that `rank_in` picks from each sorted line."""
    if x.ndim == 0:
        return x.clone(), x.new_zeros((), dtype=torch.int64)
    values, indices = x.movedim(dim, -1).sort(stable=True)
    rank = rank_in(values).expand(*values.shape[:-1], 1)
    picked = [each.gather(-1, rank).movedim(-1, dim) for each in (values, indices)]
    return (picked[0], picked[1]) if keepdim else (picked[0].squeeze(dim), picked[1].squeeze(dim))


def _count_numbers(line: Tensor) -> Tensor:
    return (line == line).sum(-1, keepdim=True)


@decomposes("kthvalue")
def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    return _of_rank(x, dim, keepdim, lambda line: line.new_full((), k - 1, dtype=torch.int64))


@decomposes("median.dim")
def median(x: Tensor, dim: int, keepdim: bool = False) -> Any:
    """The first NaN, if there is any."""

    def rank_in(line: Tensor) -> Tensor:
        numbers, size = _count_numbers(line), line.shape[-1]
        return torch.where(numbers < size, numbers, (size - 1) // 2)

    return _of_rank(x, dim, keepdim, rank_in)


@decomposes("nanmedian.dim")
def nanmedian(x: Tensor, dim: int, keepdim: bool = False) -> Any:
    return _of_rank(x, dim, keepdim, lambda line: (_count_numbers(line) - 1).clamp(min=0) // 2)


def _of_all(of_lines: Any) -> Any:
    def decomposition(x: Tensor) -> Any:
        if x.numel() == 0:
            return x.new_full((), math.nan) if x.is_floating_point() else NotImplemented
        return of_lines(x.flatten(), 0)[0]

    return decomposition


decomposes("median.default")(_of_all(median))
decomposes("nanmedian.default")(_of_all(nanmedian))


@decomposes("mode")
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """The least of the most frequent values, with its last index."""

    def rank_in(line: Tensor) -> Tensor:
        places = count_to(line.shape[-1], line)
        starts = torch.where(line != line.roll(1, -1), places, 0).cummax(-1).values
        return (places - starts).argmax(-1, keepdim=True)

    return _of_rank(x, dim, keepdim, rank_in)


@decomposes("histc")
def histc(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    values, low, high = wide(x).flatten(), min, max
    if min == max and x.numel():
        low, high = values.aminmax()
        low, high = torch.where(low == high, low - 1, low), torch.where(low == high, high + 1, high)
    elif min == max:
        low, high = min - 1, max + 1
    is_inside = (values >= low) & (values <= high)
    chosen = torch.where(is_inside, (values - low) * bins / (high - low), 0).long()
    counts = x.new_zeros(bins, dtype=torch.int32)
    return counts.index_add(0, chosen.clamp(max=bins - 1), is_inside.int()).to(x.dtype)


@decomposes("_cdist_forward")
def cdist(a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Tensor:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)


def _distance_slopes(differences: Tensor, distances: Tensor, p: float) -> Tensor:
    signs, sizes, distances = differences.sign(), differences.abs(), distances.unsqueeze(-1)
    if p in (0, 1):
        return signs * p
    if p == math.inf:
        return signs * (sizes == distances)
    return torch.where((distances == 0) | (sizes == 0), 0, signs * (sizes / distances) ** (p - 1))


@decomposes("_cdist_backward")
def cdist_backward(gradient: Tensor, a: Tensor, b: Tensor, p: float, distances: Tensor) -> Tensor:
    slopes = _distance_slopes(a.unsqueeze(-2) - b.unsqueeze(-3), distances, p)
    return (gradient.unsqueeze(-1) * slopes).sum(-2)


def _pairs(x: Tensor) -> Tensor:
    return torch.triu_indices(x.shape[0], x.shape[0], 1, device=x.device)


@decomposes("_pdist_forward")
def pdist(x: Tensor, p: float = 2) -> Tensor:
    first, second = _pairs(x)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)


@decomposes("_pdist_backward")
def pdist_backward(gradient: Tensor, x: Tensor, p: float, distances: Tensor) -> Tensor:
    first, second = _pairs(x)
    parts = gradient.unsqueeze(-1) * _distance_slopes(x[first] - x[second], distances, p)
    return torch.zeros_like(x).index_add(0, first, parts).index_add(0, second, -parts)


def _triangle_indices(is_lower: bool) -> Any:
    """By a search, since PyTorch's formula needs a square root in f64."""

    def decomposition(rows: int, columns: int, offset: int = 0, **options: Any) -> Tensor:
        mask = torch.ones(rows, columns, dtype=torch.bool, device=options.get("device"))
        edges = (min(max(row + offset + is_lower, 0), columns) for row in range(rows))
        count = sum(edge if is_lower else columns - edge for edge in edges)
        chosen = (mask.tril(offset) if is_lower else mask.triu(offset)).nonzero_static(size=count)
        return chosen.T.to(options.get("dtype") or torch.int64).contiguous()

    return decomposition


decomposes("tril_indices")(_triangle_indices(is_lower=True))
decomposes("triu_indices")(_triangle_indices(is_lower=False))


@decomposes("addbmm")
def addbmm(c: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return torch.addmm(c, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


@decomposes("_trilinear")
def trilinear(*arguments: Any) -> Tensor:
    tensors, missing, summed = list(arguments[:3]), arguments[3:6], arguments[6]
    for i, dims in enumerate(missing):
        for dim in sorted(dims):
            tensors[i] = tensors[i].unsqueeze(dim)
    product = wide(tensors[0]) * wide(tensors[1]) * wide(tensors[2])
    return (product.sum(summed) if summed else product).to(arguments[0].dtype)


@decomposes("take")
def take(x: Tensor, places: Tensor) -> Tensor:
    return (
        x.flatten()[places.flatten()].view(places.shape)
        if places.numel()
        else x.new_empty(places.shape)
    )


@decomposes("embedding_renorm")
def embedding_renorm(table: Tensor, ids: Tensor, most: float, order: float) -> Tensor:
    rows = table[ids.flatten()]
    norms = torch.linalg.vector_norm(rows, order, 1, keepdim=True)
    return table.index_put(
        [ids.flatten()], torch.where(norms > most, rows * (most / (norms + 1e-7)), rows)
    )


@decomposes("put")
def put(x: Tensor, places: Tensor, values: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put([places.flatten()], values.flatten(), accumulate).view(x.shape)


@decomposes("masked_scatter_backward")
def masked_scatter_backward(gradient: Tensor, mask: Tensor, shape: Sequence[int]) -> Tensor:
    gradient, mask = torch.broadcast_tensors(gradient, mask)
    places = mask.flatten().nonzero_static(size=math.prod(shape), fill_value=mask.numel())
    return torch.cat([gradient.flatten(), gradient.new_zeros(1)])[places[:, 0]].view(shape)


@decomposes("multinomial")
def multinomial(
    weights: Tensor, count: int, replacement: bool = False, *, generator: Any = None
) -> Tensor:
    weights = wide(weights)
    is_valid = (weights >= 0).all() & weights.isfinite().all() & (weights.sum(-1) > 0).all()
    aten._assert_async.msg(
        is_valid, "the probabilities hold inf, NaN, a negative number or only zeros"
    )
    if replacement and count > 1:
        ends = weights.cumsum(-1)
        drawn = aten.uniform(weights.new_empty(*weights.shape[:-1], count), generator=generator)
        return torch.searchsorted(ends, (1 - drawn) * ends[..., -1:])
    # The winners of a race with exponential times.
    speeds = weights / aten.exponential(weights, generator=generator)
    return speeds.argmax(-1, keepdim=True) if count == 1 else speeds.topk(count).indices


@decomposes("softshrink_backward hardshrink_backward")
def shrink_backward(gradient: Tensor, x: Tensor, limit: float) -> Tensor:
    return torch.where(x.abs() <= limit, 0, gradient)


@decomposes("_weight_norm_interface_backward")
def weight_norm_backward(gradient: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int) -> Any:
    others = [each for each in range(v.ndim) if each != dim]
    unit = wide(v) / norms
    along = gradient * unit
    along = along.sum(others, keepdim=True) if others else along
    return (g / norms * (gradient - unit * along)).to(v.dtype), along.to(g.dtype)


@decomposes("_masked_softmax")
def masked_softmax(x: Tensor, mask: Tensor, dim: int | None = None, kind: int | None = None) -> Any:
    """A mask of the kind 1 hides keys."""
    mask = mask[:, None, None] if kind == 1 and x.ndim == 4 and mask.ndim == 2 else mask
    return x.masked_fill(mask, -math.inf).softmax(-1 if dim is None else dim)
