"""Priors on the coefficients of parts, and the penalties that they become in a system."""
