"""When an upload's dataset was removed, after which machines drop their copies of it."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("blobs", sa.Column("unnamed_at", sa.Double()))
