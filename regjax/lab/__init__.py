"""The optimiser lab: recorded runs, sweeps and curvature."""
