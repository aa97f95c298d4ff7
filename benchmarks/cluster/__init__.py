"""Preprocessing and training on several processes that share only an object store."""
