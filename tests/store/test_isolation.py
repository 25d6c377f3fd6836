import os
import subprocess
import time

import pytest

from spikepod_store.isolation import ChildDied, call_in_child
from tests.harness.processes import has_ended, until


def test_a_call_that_takes_too_long_is_ended(tmp_path):
    with pytest.raises(ChildDied, match="took more than 1 seconds"):
        call_in_child(time.sleep, 600, home=tmp_path, seconds=1)


def test_a_call_that_takes_too_much_memory_is_ended(tmp_path):
    with pytest.raises(ChildDied, match="ran out of memory"):
        call_in_child(os.urandom, 2**31, home=tmp_path, seconds=100, memory_bytes=2**30)


def test_a_crash_is_reported(tmp_path):
    with pytest.raises(ChildDied, match="was killed by SIGABRT"):
        call_in_child(os.abort, home=tmp_path, seconds=100)


def test_what_the_child_started_ends_with_it(tmp_path):
    command = "sleep 600 >/dev/null 2>&1 & echo $!"
    pid = int(call_in_child(subprocess.getoutput, command, home=tmp_path, seconds=100))
    until(lambda: has_ended(pid))
