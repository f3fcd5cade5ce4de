"""A sweep checked, its cells numbered, and the missing ones cut into blocks."""
