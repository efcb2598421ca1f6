"""What workers tell each other."""

from sqlalchemy import Column, Integer, Table, Text

from foldlog.store.tables import Time, metadata

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("seen_at", Time, nullable=False),
)

pauses = Table(
    "pauses",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("until", Time, nullable=False),
    Column("strikes", Integer, nullable=False),
)
