"""Jobs that run on several workers at once."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("replicas", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("jobs", sa.Column("rendezvous", sa.JSON()))
    op.add_column("workers", sa.Column("address", sa.Text()))
    op.add_column("workers", sa.Column("network", sa.Text()))
    op.add_column("workers", sa.Column("waits_for", sa.Integer()))
    op.create_table(
        "members",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("lease_until", sa.Double()),
        sa.Column("leaving", sa.Boolean()),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_members_job_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", "rank", name="pk_members"),
    )
