"""The figures of docs/ranking.md."""
