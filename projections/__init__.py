"""Prompt views: what a model is sent, derived from the log under a policy."""
