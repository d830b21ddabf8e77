"""Solvers that turn labelled uncertainties into thresholds."""
