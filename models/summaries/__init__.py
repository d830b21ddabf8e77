"""Summaries of conversations, written by a BART and checked against their source."""
