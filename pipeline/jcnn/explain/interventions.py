"""Estimates of E[f | do(region = level)], where f is one output of the model.

Each takes the samples (n, channels, H, W) that stand for the distribution, the regions (H, W) and
the levels (levels, channels), and returns float64 (regions, levels). None builds a pixel-by-pixel
matrix.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from jcnn.explain.question import Question, images_a_pass, log_odds_of
from jcnn.progress import track

Link = Callable[[Tensor], Tensor]
"""From log-odds to f."""

BRIEF = 20  # So few batches need no progress bar, and their caller may be showing its own.


@torch.no_grad()
def monte_carlo(
    question: Question, link: Link, samples: Tensor, regions: Tensor, levels: Tensor
) -> Tensor:
    """Set the region in every sample, and average what the model then says."""
    shape = int(regions.max()) + 1, len(levels), len(samples)
    outputs = []
    for region, level, sample in _jobs(shape, samples):
        inside = regions == region.view(-1, 1, 1, 1)
        images = torch.where(inside, levels[level, :, None, None], samples[sample])
        outputs.append(question.log_odds(images))
    return link(_precise(torch.cat(outputs))).view(shape).mean(2)


def taylor(
    question: Question, link: Link, samples: Tensor, regions: Tensor, levels: Tensor
) -> Tensor:
    """Return f(μ) + ½·Tr(∇²f(μ)·Σ) at the intervened mean μ (Chattopadhyay et al. 2019)."""
    if len(samples) == 1:  # Σ is zero.
        return monte_carlo(question, link, samples, regions, levels)
    mean = samples.mean(0, keepdim=True)
    deviations = samples - mean
    expand = _expand_link if _suits_jacobian(question, mean, deviations) else _expand_along_samples
    shape = int(regions.max()) + 1, len(levels)
    outputs = []
    for region, level in _jobs(shape, samples):
        inside = regions == region.view(-1, 1, 1, 1)
        means = torch.where(inside, levels[level, :, None, None], mean)
        outputs.append(expand(question, link, means, ~inside, deviations).detach())
    return torch.cat(outputs).view(shape)


def gradient(
    question: Question, link: Link, samples: Tensor, regions: Tensor, levels: Tensor
) -> Tensor:
    """Take the log-odds as linear around each sample: one backward pass serves all regions."""
    members = regions.flatten().cpu()
    total = torch.zeros(int(members.max()) + 1, len(levels), dtype=torch.float64)
    for sample in samples.split(1):
        log_odds = question.log_odds(sample := sample.clone().requires_grad_())
        (slopes,) = torch.autograd.grad(log_odds, sample)
        slopes, values = (_precise(one.detach()[0].flatten(1).T) for one in (slopes, sample))
        changes = slopes @ _precise(levels).T - (slopes * values).sum(1, keepdim=True)
        by_region = torch.zeros_like(total).index_add_(0, members, changes)
        total += link(_precise(log_odds.detach()) + by_region)
    return total / len(samples)


def _expand_link(
    question: Question, link: Link, means: Tensor, free: Tensor, deviations: Tensor
) -> Tensor:
    """Where the logits z are piecewise linear, Tr(∇²f·Σ) = Tr(S·JΣJᵀ), with J = ∂z/∂x, S = ∇²_z f.

    JΣJᵀ is the covariance of J·x over the samples, and has one row a rival class.
    """
    contrasts = question.contrasts(means.requires_grad_())
    rows = [torch.autograd.grad(one.sum(), means, retain_graph=True)[0] for one in contrasts.T]
    jacobians = (torch.stack(rows, 1) * free[:, None]).flatten(2)
    projected = jacobians @ deviations.flatten(1).T
    covariances = _precise(projected @ projected.mT) / len(deviations)

    contrasts = _precise(contrasts.detach()).requires_grad_()
    outputs = link(log_odds_of(contrasts))
    (slopes,) = torch.autograd.grad(outputs.sum(), contrasts, create_graph=True)
    hessians = torch.stack([_slope(one, contrasts) for one in slopes.T], 1)
    return outputs + (hessians * covariances).sum((1, 2)) / 2


def _expand_along_samples(
    question: Question, link: Link, means: Tensor, free: Tensor, deviations: Tensor
) -> Tensor:
    """For any network, Tr(∇²f·Σ) is the mean second derivative along the samples' deviations."""

    def output(images: Tensor) -> Tensor:
        return link(_precise(question.log_odds(images)))

    parts = deviations.split(images_a_pass(means))
    traces = [
        torch.cat([_curvature(output, mean, part * unset) for part in parts]).mean()
        for mean, unset in zip(means, free, strict=True)
    ]
    with torch.no_grad():
        return output(means) + _precise(torch.stack(traces)) / 2


def _suits_jacobian(question: Question, mean: Tensor, deviations: Tensor) -> bool:
    """Say whether the logits are free of curvature, and fewer than the samples."""
    if question.contrasts(mean).shape[1] > len(deviations):
        return False
    probes = deviations[: max(2, images_a_pass(mean))]
    return not _curvature(lambda images: question.contrasts(images).sum(1), mean, probes).any()


def _curvature(function: Callable[[Tensor], Tensor], at: Tensor, directions: Tensor) -> Tensor:
    steps = directions.new_zeros(len(directions), requires_grad=True)
    outputs = function(at + steps.view(-1, 1, 1, 1) * directions)
    (slopes,) = torch.autograd.grad(outputs.sum(), steps, create_graph=True)
    return _slope(slopes, steps)


def _slope(outputs: Tensor, inputs: Tensor) -> Tensor:
    """Differentiate outputs that may not depend on the inputs at all."""
    if not outputs.requires_grad:
        return torch.zeros_like(inputs)
    return torch.autograd.grad(outputs.sum(), inputs, retain_graph=True, materialize_grads=True)[0]


def _jobs(shape: tuple[int, ...], samples: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Yield the indices of every cell of an array of this shape, a batch at a time."""
    total, step = torch.Size(shape).numel(), images_a_pass(samples)
    starts = range(0, total, step)
    for start in starts if len(starts) <= BRIEF else track(starts, "Intervening", len(starts)):
        cells = torch.arange(start, min(start + step, total), device=samples.device)
        yield torch.unravel_index(cells, shape)


def _precise(values: Tensor) -> Tensor:
    """A confident model's probabilities differ only in digits that float32 lacks."""
    return values.cpu().double()
