"""Search across a tenant's tickets: an index that workers build, and a scan of what it hasn't reached."""
