"""Adapters for agent frameworks. Each imports its framework, which is an extra, so none is imported here."""
