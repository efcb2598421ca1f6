"""Receiving Chatwoot's webhooks."""
