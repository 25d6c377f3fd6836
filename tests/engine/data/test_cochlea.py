"""The sound encoder's settings for evening out voices."""

import numpy as np
import pytest

from spikepod import InputError
from spikepod.spec import parse_spec
from spikepod_engine.data import Question
from tests.engine.data.making import dense, prepare, refusal, tone, wav, write, write_folder


def encoded(folder, waves, **audio):
    """Each wave's [step, level, band] and its length, in steps of 10 ms."""
    write_folder(folder, {f"{n}/a.wav": wav(wave) for n, wave in enumerate(waves)})
    sets = prepare(folder, steps=100, dt=0.01, variable_length=True, audio=audio)
    return dense(sets).reshape(len(waves), 100, 4, 40), sets.train.lengths.tolist()


def word(seconds):
    return np.concatenate([tone(500, seconds / 2), tone(2000, seconds / 2)])


def test_trimming_leaves_the_same_word_wherever_it_lay(tmp_path):
    waves = [np.pad(word(0.2), silence) for silence in ((800, 4000), (3200, 800))]
    (early, late), lengths = encoded(tmp_path, waves, trim_db=30)
    assert early.any()
    assert np.array_equal(early, late)
    assert lengths == [28, 28]  # with the window, and a margin on each side


@pytest.mark.parametrize(("trim_db", "steps"), [(10, 25), (30, 45)])
def test_only_what_is_softer_than_trim_db_is_cut(tmp_path, trim_db, steps):
    wave = np.concatenate([tone(500), tone(500) / 10, np.zeros(2400)])
    assert encoded(tmp_path, [wave, wave], trim_db=trim_db)[1][0] == pytest.approx(steps, abs=1)


def test_a_duration_evens_out_the_pace_and_keeps_the_pitch(tmp_path):
    found, lengths = encoded(tmp_path, [word(0.3), word(1.5)], duration=0.6)
    assert lengths == [60, 60]
    for bands in found.sum(axis=2):
        assert bands[5:28].sum(axis=0).argmax() in (9, 10)
        assert bands[36:60].sum(axis=0).argmax() in (27, 28)


def test_silence_and_a_click_survive_trimming(tmp_path):
    waves = [word(0.2), np.zeros(800), np.array([0.5])]
    found, lengths = encoded(tmp_path, waves, trim_db=30, duration=0.5, range_db=100)
    assert lengths == [50] * 3
    assert not found[1:].any()


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("range_db", "adaptation", "levels"), [(40, 0, 1), (20, 0, 0), (20, 0.5, 1), (20, 1, 4)]
)
def test_range_and_adaptation_decide_how_a_soft_band_is_heard(
    tmp_path, causal, range_db, adaptation, levels
):
    chord = tone(500, 0.5) + tone(2000, 0.5) / 10 ** (30 / 20)
    chord *= np.minimum(np.arange(4000) / 800, 1) ** 2  # a click would stand out in quiet bands
    audio = {"causal": causal, "range_db": range_db, "adaptation": adaptation}
    soft = encoded(tmp_path, [chord, chord], **audio)[0][0, 25:50, :, 27:29].sum(axis=0).max(axis=1)
    assert np.count_nonzero(soft > 10) == levels


@pytest.mark.parametrize("key", ["trim_db", "duration"])
def test_what_moves_sound_in_time_is_refused_with_a_stream_or_a_clock(tmp_path, key):
    with pytest.raises(InputError, match=rf"data\.audio\.{key}: .*causal"):
        parse_spec({"data": {"source": "x", "audio": {"causal": True, key: 5}}})
    sound = write(tmp_path / "long.wav", wav(word(3)))
    targets = write(tmp_path / "labels.csv", "start,end,label\n0,1.5,low\n1.5,3,high\n")
    keys = {"question": Question(each_step=True), "targets": str(targets), "audio": {key: 5}}
    assert f"data.audio.{key}: would move the sound" in refusal(sound, prepare, **keys)
