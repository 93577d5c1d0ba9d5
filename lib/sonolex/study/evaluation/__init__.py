"""Metrics, statistics, agreement and verdicts."""
