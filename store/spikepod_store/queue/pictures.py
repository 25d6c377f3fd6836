"""A job's pictures. However long it runs, only some dozens are stored."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, insert, select

from spikepod.pictures import Confusion, Picture, Raster, Scatter
from spikepod_store.db.tables import pictures
from spikepod_store.store import Store


def replace(connection: Connection, job_id: int, new: Sequence[Picture]) -> None:
    """Add pictures in place of those that were not to be kept. The caller holds the fence."""
    for kind in {picture.kind for picture in new}:
        ours = [picture for picture in new if picture.kind == kind]
        chosen = {p.epoch: p for p in ours if _kept(p) or p is ours[-1]}
        outdated = ~pictures.c.kept | pictures.c.epoch.in_(chosen)
        connection.execute(
            delete(pictures).where(pictures.c.job_id == job_id, pictures.c.kind == kind, outdated)
        )
        connection.execute(
            insert(pictures).values(job_id=job_id, kind=kind),
            [{"epoch": e, "kept": _kept(p), "content": p.model_dump()} for e, p in chosen.items()],
        )


def _kept(picture: Picture) -> bool:
    return isinstance(picture, Raster) and picture.kept


def forget_after(connection: Connection, job_id: int, epoch: int) -> None:
    """Drop the pictures of epochs that will be trained again."""
    connection.execute(
        delete(pictures).where(pictures.c.job_id == job_id, pictures.c.epoch > epoch)
    )


def rasters(store: Store, job_id: int, first_epoch: int = 0) -> list[Raster]:
    """A job's rasters from an epoch on, in order."""
    return [Raster.model_validate(each) for each in _read(store, job_id, "raster", first_epoch)]


def has_rasters(store: Store, job_id: int) -> bool:
    """Whether the job has stored any."""
    query = select(pictures.c.epoch).where(pictures.c.job_id == job_id, pictures.c.kind == "raster")
    with store.db.read() as connection:
        return connection.scalar(query.limit(1)) is not None


def confusion(store: Store, job_id: int) -> Confusion | None:
    """The finished model's matrix, or else a recent epoch's."""
    return next(map(Confusion.model_validate, _read(store, job_id, "confusion", 0)), None)


def scatter(store: Store, job_id: int) -> Scatter | None:
    """What a regression has in place of that matrix."""
    return next(map(Scatter.model_validate, _read(store, job_id, "scatter", 0)), None)


def _read(store: Store, job_id: int, kind: str, first_epoch: int) -> Sequence[object]:
    query = select(pictures.c.content).where(
        pictures.c.job_id == job_id, pictures.c.kind == kind, pictures.c.epoch >= first_epoch
    )
    with store.db.read() as connection:
        return connection.scalars(query.order_by(pictures.c.epoch)).all()
