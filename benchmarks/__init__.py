"""Measurements through the public API. Each takes the folder of data sets as an argument."""
