from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect

from spikepod.errors import InputError, SpikepodError, Unavailable
from spikepod_store import outages
from spikepod_store.accounts.quotas import stored_bytes
from spikepod_store.accounts.users import authenticate, digest_of
from spikepod_store.db.database import Database
from spikepod_store.db.schema import alembic_config
from spikepod_store.db.tables import metadata
from spikepod_store.files.uploads import find_dataset
from spikepod_store.settings import Settings
from spikepod_store.store import Store
from tests.harness.processes import until


@pytest.mark.filterwarnings("ignore:.*expression-based index", "ignore:.*approximate signature")
def test_the_migrations_match_the_tables(store):
    with store.db.read() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, metadata) == []
        # Alembic does not compare these.
        for table in metadata.tables.values():
            made = {c["name"] for c in inspect(connection).get_check_constraints(table.name)}
            assert made == {c.name for c in table.constraints if c.name.startswith("ck_")}


def test_the_first_releases_rows_are_brought_up_to_date(settings):
    db, report = Database(settings), {"description": "camera events (8 × 6 × 2)"}
    job = dict.fromkeys(("epochs", "devices", "memory_bytes", "priority", "created_at"), 0)
    job |= {"owner": "ann", "spec": {}, "backend": "cpu", "state": "paused", "files_prefix": "p"}
    rows = {
        "tokens": {"digest": digest_of("t"), "user": "admin", "admin": False, "created_at": 0},
        "blobs": {"sha256": "s", "key": "k", "size": 4, "label": "l", "created_at": 0},
        "datasets": {"name": "d", "sha256": "s", "owner": "ann", "report": report, "created_at": 0},
        "jobs": job | {"files": [{"size": 2**32}, {"size": 1}]},
    }
    with db.write() as connection:
        command.upgrade(alembic_config(connection), "0001")
        for name, row in rows.items():
            connection.execute(metadata.tables[name].insert().values(row))
    db.engine.dispose()
    with Store(settings, migrate=True) as store, store.db.read() as connection:
        assert authenticate(store, "t").name == "admin-token-1"
        dataset = find_dataset(store, "d")
        assert (dataset.reading, dataset.report["picture"]) == ({}, [2, 6, 8])
        assert stored_bytes(connection, "ann") == 2**32 + 5


def test_many_may_open_an_empty_database_at_once(settings):
    with ThreadPoolExecutor(4) as pool:
        stores = list(pool.map(lambda _: Store(settings), range(4)))
    with stores[0].db.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM alembic_version").scalar() == 1
    for store in stores:
        store.close()


@pytest.mark.slow
def test_a_database_that_is_starting_is_waited_for(postgres, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(outages, "START_UP_SECONDS", 100)
    settings = Settings(home=tmp_path, database_url=postgres.new_database())
    postgres.stop()
    with ThreadPoolExecutor(1) as pool:
        opening = pool.submit(Store, settings)
        until(lambda: "waiting up to" in caplog.text or opening.done())
        postgres.start()
        opening.result().close()
    with pytest.raises(Unavailable, match="does not exist"):
        Store(Settings(home=tmp_path, database_url=postgres.url("misspelt")))


def test_a_database_from_a_newer_release_is_left_alone(store):
    with store.db.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SpikepodError, match="from a newer spikepod"):
        Store(store.settings, migrate=True)


def test_a_damaged_database_is_named_and_kept(tmp_path):
    (tmp_path / "spikepod.db").write_bytes(b"not a database" * 100)
    with pytest.raises(Unavailable, match="file is not a database"):
        Store(Settings(home=tmp_path))
    assert (tmp_path / "spikepod.db").read_bytes() == b"not a database" * 100


@pytest.mark.parametrize("name", ["database_url", "broker_url", "storage_url"])
def test_an_unknown_kind_of_server_is_refused_without_its_password(tmp_path, name):
    with pytest.raises(InputError, match=f"SPIKEPOD_{name.upper()} should be") as refusal:
        Store(Settings(home=tmp_path, **{name: "unknown://user:hunter2@/name"}))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("value", ["soon", "0", "nan"])
def test_a_bad_setting_is_named(monkeypatch, value):
    monkeypatch.setenv("SPIKEPOD_LEASE_SECONDS", value)
    with pytest.raises(InputError, match="SPIKEPOD_LEASE_SECONDS: should be"):
        Settings.from_environment()
