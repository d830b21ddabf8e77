"""Trains the deal scorer."""
