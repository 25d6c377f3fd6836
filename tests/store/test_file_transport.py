from concurrent.futures import ThreadPoolExecutor

from spikepod_store.queue.wakeups import celery_app
from spikepod_store.settings import Settings


def test_each_message_reaches_one_reader_and_bad_files_reach_none(tmp_path):
    app = celery_app(Settings(home=tmp_path), consumer=True)
    with app.connection() as connection, connection.SimpleQueue("wake.x") as queue:
        (tmp_path / "queue" / "0_empty.wake.x.msg").touch()
        for number in range(200):
            queue.put(number)

    def read_all(_):
        with app.connection() as connection:
            messages = iter(lambda: connection.default_channel.basic_get("wake.x", True), None)
            return [message.decode() for message in messages]

    with ThreadPoolExecutor(3) as pool:
        received = [number for numbers in pool.map(read_all, range(3)) for number in numbers]
    assert sorted(received) == list(range(200))
    assert list((tmp_path / "queue").glob("*.msg")) == []
