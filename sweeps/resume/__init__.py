"""Running again into a folder: what is still valid there, and what is missing."""
