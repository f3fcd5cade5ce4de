"""The error that stands for a user's mistake."""


class SweepError(ValueError):
    """A mistake the user can mend. The message names the cause and the cure, in a line or two."""
