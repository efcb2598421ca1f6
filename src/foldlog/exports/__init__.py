"""Taking a history out: chosen events as JSON Lines or CSV, or a whole tenant as an archive that restores."""
