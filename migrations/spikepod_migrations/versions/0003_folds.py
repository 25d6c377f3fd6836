"""The folds of a sweep, and the one that each of its runs tests on."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("sweeps", sa.Column("folds", sa.JSON()))
    op.add_column("sweep_runs", sa.Column("fold", sa.Text()))
