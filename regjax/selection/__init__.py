"""Choosing the strength, and the variables, from the data."""
