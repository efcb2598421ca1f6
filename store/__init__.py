"""The append-only log: messages, events, and the statements that write and read them."""
