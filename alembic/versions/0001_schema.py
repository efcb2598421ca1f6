"""The first schema. Its SQL stands in the folder `0001`, one file to an area."""

from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    for script in sorted(Path(__file__).with_name(revision).glob("*.sql")):
        op.get_bind().exec_driver_sql(script.read_text("utf-8"), execution_options={"no_parameters": True})
