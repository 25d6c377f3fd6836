"""How datasets are read, whose uploads are whose, damage, and each user's use of the workers."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("reading", sa.JSON()))
    op.add_column("blobs", sa.Column("damaged", sa.Boolean()))
    op.add_column("jobs", sa.Column("attempt_began_at", sa.Double()))
    op.add_column("jobs", sa.Column("files_bytes", sa.BigInteger()))
    op.create_table(
        "blob_claims",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["sha256"], ["blobs.sha256"], name=op.f("fk_blob_claims_sha256")),
        sa.PrimaryKeyConstraint("sha256", "owner", name=op.f("pk_blob_claims")),
    )
    op.create_table(
        "usage",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("began_at", sa.Double()),
        sa.Column("ended_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_usage")),
    )
    op.create_index(op.f("ix_usage_owner_ended_at"), "usage", ["owner", "ended_at"])
    _fill_in_datasets()
    _add_up_files()
    op.execute("UPDATE jobs SET attempt_began_at = started_at WHERE state = 'running'")
    # Such a token owned the admin's things.
    op.execute(
        """UPDATE tokens SET "user" = 'admin-token-' || id WHERE "user" = 'admin' AND NOT admin"""
    )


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


def _add_up_files() -> None:
    sizes = "sum(json_extract(value, '$.size')) FROM json_each(files)"
    if op.get_bind().dialect.name == "postgresql":
        sizes = "sum((value ->> 'size')::bigint) FROM json_array_elements(files)"
    op.execute(f"UPDATE jobs SET files_bytes = (SELECT {sizes}) WHERE files_prefix IS NOT NULL")
