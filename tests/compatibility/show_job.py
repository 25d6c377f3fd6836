"""Lists and shows a newer client's job with a release's client: python show_job.py SDK JOB"""

import runpy
import sys
from pathlib import Path

import spikepod

if __name__ == "__main__":
    sdk, number = sys.argv[1:]
    assert Path(spikepod.__file__).is_relative_to(sdk)
    command = runpy.run_path(str(Path(__file__).with_name("follow_sweep.py")))["command"]
    for words in (["jobs"], ["show", number], ["workers"]):
        command(*words)
