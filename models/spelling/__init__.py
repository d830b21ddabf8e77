"""Spelling correction: a noisy channel, and AVA's masked language model."""
