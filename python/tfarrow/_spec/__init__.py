"""Specs: what to read from each record."""
