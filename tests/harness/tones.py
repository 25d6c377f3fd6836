"""WAV files of low and high tones, and a job that learns to tell them apart."""

from tests.engine.data.making import tone, wav, write_folder


def tones_spec(folder):
    files = {
        f"{name}/{n}.wav": wav(tone(hertz * (1 + n / 100)))
        for name, hertz in (("low", 300), ("high", 2000))
        for n in range(10)
    }
    return {
        "data": {"source": str(write_folder(folder / "tones", files)), "steps": 20, "dt": 0.01},
        "model": {"layers": [{"size": 32}]},
        "train": {"epochs": 10, "batch_size": 4, "lr": 0.01},
        "resources": {"threads": 1},
    }
