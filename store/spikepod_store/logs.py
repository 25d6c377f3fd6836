"""The log of the API and the workers: lines for people on a terminal, JSON elsewhere."""

import json
import logging
import sys
from datetime import UTC, datetime

from spikepod.display import printable
from spikepod_store.settings import Settings

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "asctime", "color_message"}


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{key: value for key, value in record.__dict__.items() if key not in _STANDARD},
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        return printable(f"{self.formatTime(record, '%H:%M:%S')} {level}{super().format(record)}")


def configure(settings: Settings, *, quiet: bool = False) -> None:
    """Send the process's log to stderr. What a record has in `extra` becomes JSON fields."""
    as_json = settings.log_format == "json" or not (settings.log_format or sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Text())
    handler.addFilter(_calm_about_the_broker)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("spikepod").setLevel(logging.WARNING if quiet else logging.INFO)
    if not as_json:
        logging.getLogger("spikepod.requests").setLevel(logging.WARNING)


def _calm_about_the_broker(record: logging.LogRecord) -> bool:
    """Celery logs a lost broker as a crash, from wherever it notices. Yet it reconnects."""
    if record.exc_info and record.name.partition(".")[0] in ("celery", "kombu"):
        import redis  # here, because the embedded service never needs it
        from billiard.exceptions import RestartFreqExceeded

        outages = redis.ConnectionError, redis.TimeoutError, RestartFreqExceeded
        if isinstance(record.exc_info[1], outages):
            record.exc_info, record.levelno, record.levelname = None, logging.WARNING, "WARNING"
    return True
