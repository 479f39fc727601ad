"""Answering whole files, on this machine or on Ray."""
