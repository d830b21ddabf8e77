"""A trained model on disk: its manifest, its files and its card."""
