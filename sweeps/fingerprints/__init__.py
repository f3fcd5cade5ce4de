"""What each name in a sweep stands for, so that a changed definition is noticed."""
