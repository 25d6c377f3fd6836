"""`spikepod cache info` and `clear`."""

import json
import re
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from spikepod.cli.options import AsJson
from spikepod.cli.output import print_table
from spikepod.display import ago, printable, size_text
from spikepod.home import home

_MOST_SHOWN = 20


def info(as_json: AsJson = False) -> None:
    """Show what the cache holds for each source, the largest first."""
    from spikepod_engine.data.cache import inventory

    rows, bound = _by_source(), inventory.bound()
    folder, total = home() / "cache", sum(row["bytes"] for row in rows)
    if as_json:
        report = {"folder": folder, "bytes": total, "bound": bound, "sources": rows}
        return print(json.dumps(report, indent=2, default=_as_text))
    print(printable(f"{folder}: {size_text(total)} of {size_text(bound)} (SPIKEPOD_CACHE_SIZE)"))
    cells = [
        (size_text(row["bytes"]), row["entries"], ago(row["used_at"]), _title(row["source"]))
        for row in rows[:_MOST_SHOWN]
    ]
    print_table(">size,>entries,used,name", cells, empty="it is empty")
    if rest := rows[_MOST_SHOWN:]:
        print(f"and {len(rest):,} more, with {size_text(sum(row['bytes'] for row in rest))}")
    return None


def _as_text(value: Path | datetime) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)


def _by_source() -> list[dict[str, Any]]:
    from spikepod_engine.data.cache import entries, inventory

    groups: dict[str | None, list[inventory.Item]] = defaultdict(list)
    for item in inventory.items(home()):
        groups[next(iter(entries.sources_of(item.path)), None)].append(item)
    rows: list[dict[str, Any]] = [
        {
            "source": source,
            "bytes": sum(item.size for item in items),
            "entries": len(items),
            "used_at": datetime.fromtimestamp(items[-1].used_at, UTC),
        }
        for source, items in groups.items()
    ]
    return sorted(rows, key=lambda row: -row["bytes"])


def _title(source: str | None) -> str:
    if source and (digest := re.search(r"/([0-9a-f]{12})[0-9a-f]{52}$", source)):
        return f"the upload sha256:{digest[1]}"
    return source or "(other)"


def clear() -> None:
    """Empty the cache, except for what a running job or program is using."""
    from spikepod_engine.data.cache import entries, inventory

    freed = kept = 0
    for _, size, path in inventory.items(home()):
        if entries.remove(path):
            freed += size
        else:
            kept += size
    print(f"freed {size_text(freed)}" + f"; kept {size_text(kept)} that is in use" * bool(kept))
