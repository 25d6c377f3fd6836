"""Celery's file transport, made safe for several processes.

The stock one shows a message before it has written it, and a worker that reads it then exits.
"""

import json
import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem


class Channel(filesystem.Channel):
    """A message appears by a rename, and belongs to whoever unlinks it."""

    def _put(self, queue: str, payload: Any, **_: Any) -> None:  # type: ignore[override]
        name = f"{time.time_ns()}_{uuid.uuid4().hex}.{queue}"
        partial = Path(self.data_folder_out, f"{name}.partial")
        try:
            partial.write_text(json.dumps(payload))
            partial.replace(partial.with_suffix(".msg"))
        finally:
            partial.unlink(missing_ok=True)

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for path in sorted(Path(self.data_folder_in).glob(f"*.{queue}.msg")):
            try:
                content = path.read_bytes()
                path.unlink()
                return json.loads(content)
            except (OSError, ValueError):
                continue
        raise Empty


class Transport(filesystem.Transport):
    """What `broker_transport` names."""

    Channel = Channel
