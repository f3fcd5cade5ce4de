"""The estimators, and the base classes that they share."""
