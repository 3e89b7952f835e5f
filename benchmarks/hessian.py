"""The published way to the Taylor estimate, as a baseline: a full Hessian for each intervention."""

import numpy as np
import torch


def direct_taylor(model, samples, target, pixels, levels):
    """Return E[p(target) | do(pixel = level)] as (pixels, levels), for one-channel images."""
    flat = samples.flatten(1)
    mean, covariance = flat.mean(0), flat.T.cov(correction=0)

    def probability(point):
        return model(point.view(1, *samples.shape[1:])).softmax(1)[0, target]

    def expectation(pixel, level):
        centre, spread = mean.clone(), covariance.clone()
        centre[pixel], spread[pixel], spread[:, pixel] = level, 0, 0
        # Vectorised, which is several times faster than the authors' loop over the rows.
        hessian = torch.autograd.functional.hessian(probability, centre, vectorize=True)
        return (probability(centre) + (hessian * spread).sum() / 2).item()

    return np.array([[expectation(pixel, level) for level in levels] for pixel in pixels])
