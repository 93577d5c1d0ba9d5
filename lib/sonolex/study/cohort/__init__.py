"""Scans and their labels: sources, manifests, cleaning, splits and phantoms."""
