"""Pages, charts, tables, the site, and the runner of the notebooks."""
