"""The routes under /v1. Each calls a method of the client, within its caller's scopes."""
