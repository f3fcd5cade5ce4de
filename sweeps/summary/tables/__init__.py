"""One file for each kind of table: its figures, and how they are laid out."""
