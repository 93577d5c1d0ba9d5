"""Carrilero-Mardones et al. 2024: YOLO, the attention model, its baselines, the regression and the rules."""
