"""Datasets keep how they are read."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("reading", sa.JSON()))
    _fill_in_datasets()


def _fill_in_datasets() -> None:
    """They have no reading, and their reports give a picture's size only in words."""
    documents = (sa.column(name, sa.JSON) for name in ("report", "reading"))
    datasets = sa.table("datasets", sa.column("name", sa.Text), *documents)
    connection = op.get_bind()
    for name, report in connection.execute(sa.select(datasets.c.name, datasets.c.report)).all():
        size = re.search(r"\((\d+) × (\d+) × (\d+)\)$", report["description"])
        picture = size and [int(side) for side in reversed(size.groups())]
        statement = sa.update(datasets).where(datasets.c.name == name)
        connection.execute(statement.values(report=report | {"picture": picture}, reading={}))
