"""The store protocol on Redis and on SQLite."""
