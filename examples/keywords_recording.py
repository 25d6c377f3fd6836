"""Join spoken digits into the long recordings, and the intervals, that `keywords.yaml` trains on.

    python examples/keywords_recording.py ZIP [FOLDER] [--words N]

ZIP is the Free Spoken Digit Dataset, as for digits_manifest.py (Zohar Jackson and contributors,
CC BY-SA 4.0). The words come in random order, with pauses between them, over a faint hiss.

- train.wav and train.csv hold takes 5 and up; test.wav and test.csv, the official test set.
- A table has start, end and label. A word's label runs from its middle, by when it can be told,
  to just past its end. Its first half has no label, and the pauses are `none`.
"""

import argparse
import csv
import io
import zipfile
from pathlib import Path

import numpy as np
import soundfile
from digits_manifest import RECORDING

RATE = 8000
PAUSE_SECONDS = (0.2, 0.6)
HOLD_SECONDS = 0.1
HISS = 3e-4  # -70 dB of full scale
NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def write(stem: Path, words: list[tuple[str, bytes]], rng: np.random.Generator) -> None:
    with (
        soundfile.SoundFile(stem.with_suffix(".wav"), "w", RATE, 1, "PCM_16") as sound,
        stem.with_suffix(".csv").open("w", newline="") as table,
    ):
        rows = csv.writer(table)
        rows.writerow(["start", "end", "label"])
        for label, content in words:
            word, start = soundfile.read(io.BytesIO(content))[0], sound.frames
            wave = np.pad(word, (0, round(rng.uniform(*PAUSE_SECONDS) * RATE)))
            sound.write(np.clip(wave + rng.normal(0, HISS, len(wave)), -1, 1))
            held = start + len(word) + round(HOLD_SECONDS * RATE)
            rows.writerow([(start + len(word) // 2) / RATE, held / RATE, label])
            rows.writerow([held / RATE, sound.frames / RATE, "none"])
        print(f"{len(words):,} words in {sound.frames / RATE:,.0f} s: {sound.name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("zip", type=argparse.FileType("rb"))
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parent / "keywords")
    parser.add_argument("--words", type=int, help="the most in a recording (default: all)")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    rng = np.random.default_rng(0)
    with zipfile.ZipFile(arguments.zip) as archive:
        found = list(filter(None, map(RECORDING.search, sorted(archive.namelist()))))
        rng.shuffle(found)
        for split in ("train", "test"):
            own = [one for one in found if (int(one[4]) < 5) == (split == "test")]
            words = [(NAMES[int(x[2])], archive.read(x.string)) for x in own[: arguments.words]]
            write(arguments.folder / split, words, rng)


if __name__ == "__main__":
    main()
