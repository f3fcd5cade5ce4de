"""A laid-out table as terminal text, Markdown, LaTeX, HTML or CSV."""
