"""Planes, samples, kernels, trees, losses, boosting and prediction: arrays in, arrays out."""
