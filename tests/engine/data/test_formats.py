"""Binary formats, each written here and read back."""

import io

import h5py
import numpy as np
import pytest
from PIL import Image

from spikepod_engine.data.readers import cochlea
from tests.engine.data import making
from tests.engine.data.making import (
    aedat2,
    aedat3,
    aedat3_packet,
    camera,
    dense,
    events_of,
    nmnist,
    npy,
    npz,
    prepare,
    read,
    refusal,
    tone,
    wav,
    write,
    write_folder,
    write_hdf5,
)

EVENTS = camera()
FIELDS = [("t", "i8"), ("x", "i2"), ("y", "i2"), ("p", "?")]
DAVIS = "eu.seebetter.ini.chips.davis.Davis346red"


def by_faery(name, **options):
    return lambda folder: making.with_faery(folder / name, EVENTS, **options).read_bytes()


CAMERA_FILES = {
    "bin": lambda _: nmnist(EVENTS),
    "dvs128.aedat": lambda _: aedat2(EVENTS),
    "davis.aedat": lambda _: aedat2(EVENTS, DAVIS),
    "3.aedat": lambda _: aedat3(aedat3_packet(EVENTS[:90]), aedat3_packet(EVENTS[90:])),
    "aedat4": by_faery("a.aedat4"),
    "zstd.aedat4": by_faery("a.aedat4", compression=("zstd", 3)),
    "plain.aedat4": by_faery("a.aedat4", compression=None),
    "evt2.raw": by_faery("a.raw", version="evt2"),
    "evt3.raw": by_faery("a.raw", version="evt3"),
    "dat": by_faery("a.dat"),
    "npy": lambda _: npy(np.array(EVENTS, FIELDS)),
    "npz": lambda _: npz(**dict(zip("txyp", np.array(EVENTS).T, strict=True))),
}


@pytest.mark.parametrize("name", CAMERA_FILES)
def test_a_camera_file_is_known_by_its_content(tmp_path, name):
    path = write(tmp_path / "upload", CAMERA_FILES[name](tmp_path))
    assert events_of(read(path, time_zero="clock")) == EVENTS
    own_clock = name in ("bin", "npy", "npz")
    assert read(path).first_times[0] == (EVENTS[0][0] if own_clock else 0)


@pytest.mark.parametrize("name", CAMERA_FILES)
def test_a_cut_off_camera_file_is_refused(tmp_path, name):
    whole = CAMERA_FILES[name](tmp_path)
    kept = len(whole) * 3 // 4 // 40 * 40 + len(whole) % 40 + 1  # inside an event of any size
    assert "cut off" in refusal(write(tmp_path / f"cut.{name}", whole[:kept]))


def test_nmnist_overflow_entries_move_later_events(tmp_path):
    entries = [(10, 1, 2, 1), (0, 0, 240, 0), (5, 3, 4, 0)]
    found = read(write(tmp_path / "a.bin", nmnist(entries)))
    assert events_of(found) == [(10, 1, 2, 1), (5 + 2**13, 3, 4, 0)]


def test_noise_is_not_taken_for_nmnist(tmp_path):
    noise = np.random.default_rng(0).bytes(5000)
    assert "no format that spikepod reads" in refusal(write(tmp_path / "upload", noise))
    assert "not in N-MNIST's format" in refusal(write(tmp_path / "weights.bin", noise))


def test_aedat2_wraps_its_clock_and_skips_frames(tmp_path):
    first = (2**32 - 5, 3, 140, 1)  # its first byte is #, as a header line's is
    frame = bytes([0x80, 0, 0, 1, 0, 0, 0, 9])
    path = write(tmp_path / "a.aedat", aedat2([first, (2**32 + 7, 345, 259, 0)], DAVIS) + frame)
    assert events_of(read(path)) == [(0, 3, 140, 1), (12, 345, 259, 0)]


def test_aedat2_of_an_unknown_chip_or_outside_its_sensor_is_refused(tmp_path):
    path = tmp_path / "a.aedat"
    assert "cochleaams1c" in refusal(write(path, aedat2(EVENTS, "chip.CochleaAMS1c")))
    outside = aedat2([(0, 346, 0, 0)], DAVIS)
    assert "x 346 is out of the range 0 to 345" in refusal(write(path, outside))


def test_aedat3_keeps_only_valid_polarity_events(tmp_path):
    event = [(7, 1, 2, 1)]
    packets = [aedat3_packet(event, **how) for how in ({"kind": 0}, {"valid": 0}, {"overflows": 1})]
    found = read(write(tmp_path / "a.aedat", aedat3(*packets)), time_zero="clock")
    assert events_of(found) == [(7 + 2**31, 1, 2, 1)]


def test_tonics_sound_events_are_channels(tmp_path):
    array = np.array([(5, 699, 1)], [("t", int), ("x", int), ("p", int)])
    assert events_of(read(write(tmp_path / "a.npy", npy(array)))) == [(5, 699)]


def test_a_plain_array_of_events_is_not_taken_for_frames(tmp_path):
    path = write(tmp_path / "a.npy", npy(np.array(EVENTS, float)[:, [1, 2, 3, 0]]))
    assert read(path).kind == "unitless"
    assert events_of(read(path, time_unit="us")) == EVENTS
    assert read(path, columns=["value"] * 4).kind == "frames"


@pytest.mark.parametrize("shape", [(7, 3), (7, 1, 3), (7, 2, 3, 4)])
def test_dense_arrays_are_fed_as_they_are(tmp_path, shape):
    x = np.random.default_rng(0).integers(-1, 3, (2, *shape)) / 2
    files = {"a/1.npy": npy(np.asfortranarray(x[0]).astype(">f4")), "b/1.npz": npz(frames=x[1])}
    assert np.array_equal(
        dense(prepare(write_folder(tmp_path, files), steps=7)), x.reshape(2, 7, -1)
    )


def test_an_npz_of_inputs_and_labels_is_a_set(tmp_path):
    x = np.random.default_rng(0).integers(0, 2, (5, 4, 3))
    arrays = npz(x_train=x[:3], y_train=[1, 0, 1], x_test=x[3:], y_test=[0.0, 1.0])
    sets = prepare(write(tmp_path / "set.npz", arrays), steps=4)
    assert np.array_equal(dense(sets, "test"), x[3:])
    assert (sets.train.targets.tolist(), sets.test.targets.tolist()) == ([1, 0, 1], [0, 1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (npy(np.array([{}], object)), "pickled"),
        (npy(np.array([[0, np.nan]])), "a value is nan"),
        (npy(np.array([(-5, 1, 1, 0)], FIELDS)), "time -5 is negative"),
        (npy(np.zeros((2, 5), complex)), "not plain numbers"),
        (npy(np.zeros(5)), "has the shape (5,)"),
        (npy(np.zeros((1, 9))).replace(b"(1, 9), }" + b" " * 9, b"(9999999999, 9), }"), "cut off"),
        (npz(t=[1, 2], x=[1]), "differ in length"),
        (npz(x=np.ones((3, 2)), y=[0, 1]), "has 3 samples, but labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faulty_arrays(tmp_path, content, cause):
    assert cause in refusal(write(tmp_path / "a.npy", content))


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (([np.nan], [0]), "sample 1: the time is NaN"),
        (([-0.5], [0]), "sample 1: time -0.5 is negative"),
        (([0.5], [-1]), "sample 1: channel -1 is negative"),
        (([0.5, 0.6], [1]), "sample 1 has 2 times but 1 units"),
    ],
)
def test_faulty_hdf5(tmp_path, sample, cause):
    assert cause in refusal(write_hdf5(tmp_path / "set.h5", [([0], [0]), sample]))


def test_hdf5_that_is_cut_off_or_of_another_layout(tmp_path):
    path = write_hdf5(tmp_path / "set.h5", [([0], [0])] * 2)
    assert "cut off" in refusal(write(path, path.read_bytes()[:-100]))
    h5py.File(path, "w").close()
    assert "holds no arrays" in refusal(path)


@pytest.mark.parametrize("way", ["link", "soft link to a link", "storage", "virtual"])
def test_hdf5_cannot_take_content_from_another_file(tmp_path, way):
    other = str(write_hdf5(tmp_path / "other.h5", [([0], [0])] * 2))
    with h5py.File(path := write_hdf5(tmp_path / "set.h5", [([0], [0])] * 2), "a") as file:
        del file["labels"]
        if way == "link":
            file["labels"] = h5py.ExternalLink(other, "labels")
        elif way == "storage":
            file.create_dataset("labels", (2,), "u1", external=[(other, 0, 2)])
        elif way == "virtual":
            layout = h5py.VirtualLayout((2,), "i8")
            layout[:] = h5py.VirtualSource(other, "labels", (2,))
            file.create_virtual_dataset("labels", layout)
        else:
            file["away/there"] = h5py.ExternalLink(other, "/")
            file["labels"] = h5py.SoftLink("/away/there/labels")
    assert "links to another file" in refusal(path)


def image(pixels, kind="PNG"):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind)
    return stream.getvalue()


def test_images_spike_in_proportion_to_brightness(tmp_path):
    pixels = np.array([[0, 51, 255], [102, 0, 0]], np.uint8)
    files = {
        "a/1.png": image(pixels),
        "a/2.bmp": image(pixels, "BMP"),
        "b/1.png": image(pixels.astype(np.uint16) * 257),
    }
    sets = prepare(write_folder(tmp_path, files), steps=100)
    assert dense(sets).sum(axis=1).tolist() == [[0, 10, 50, 20, 0, 0]] * 3


def test_colours_are_planes_and_sizes_must_agree(tmp_path):
    blue = np.zeros((2, 4, 3), np.uint8)
    blue[1, 3, 2] = 255
    assert events_of(read(write(tmp_path / "a/1.png", image(blue)))) == [(0, 3, 1, 2)]
    write(tmp_path / "b/1.png", image(blue[:1]))
    assert "b/1.png holds images (4 × 1 × 3)" in refusal(tmp_path)


def channel_counts(path, signal, rate=8000):
    channels = [channel for _, channel in events_of(read(write(path, wav(signal, rate))))]
    return np.bincount(channels, minlength=160).reshape(4, 40)


@pytest.mark.parametrize(("hertz", "band"), [(300, 5), (1000, 17), (3000, 34)])
def test_a_tone_excites_its_band_at_any_volume_and_sample_rate(tmp_path, hertz, band):
    loud = channel_counts(tmp_path / "a.wav", tone(hertz))
    in_band = loud.sum(axis=0)
    assert in_band.argmax() in (band, band + 1)
    assert loud[0].max() == pytest.approx(0.2 * cochlea.MAX_RATE_HZ, abs=2)
    assert np.median(in_band) < in_band.max() / 8
    stereo = np.stack([tone(hertz, rate=44_100) / 4] * 2, axis=1)
    assert np.abs(channel_counts(tmp_path / "b.wav", stereo, 44_100) - loud).max() <= 2


def test_silence_gives_no_spikes_and_a_cut_off_wav_is_refused(tmp_path):
    assert channel_counts(tmp_path / "a.wav", np.full(800, 0.01)).sum() == 0
    assert "100 bytes of sound are missing" in refusal(
        write(tmp_path / "b.wav", wav(tone(500))[:-100])
    )
