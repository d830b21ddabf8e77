"""Holds the error limit as traffic drifts."""
