"""What workers tell each other."""

from sqlalchemy import BigInteger, Column, Integer, Table, Text, Uuid, func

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

refusals = Table(
    "refusals",
    metadata,
    Column("conversation", BigInteger, primary_key=True, autoincrement=False),
    Column("id", Uuid, primary_key=True, server_default=func.gen_random_uuid()),
    Column("usage", Text, nullable=False),
)
