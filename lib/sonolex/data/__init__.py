"""Scans and labels: sources, cleaning, splits and crops."""
