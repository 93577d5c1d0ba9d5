"""From predictions to categories, explanations and statistics."""
