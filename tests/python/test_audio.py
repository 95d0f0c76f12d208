"""Audio as samples. The reference figures are from transformers 4.57.6.

They are `WhisperFeatureExtractor(feature_size=bands)` and `Wav2Vec2FeatureExtractor()` on
`chirp(16000)` in 16 bits, at the places that each test reads.
"""

import json
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import judge
import numpy as np
import onnx
import pytest
from command import onnxq
from language import fed, refused, save_translator
from models import parse

WHISPER = {"feature_extractor_type": "WhisperFeatureExtractor"}
WAV2VEC2 = {"feature_size": 1, "do_normalize": True, "sampling_rate": 16000}
LOG_MEL = {
    80: [
        [1.31477, 0.84493, 0.94838, 0.95516, -0.02837, -0.63357],
        [0.58776, 0.08533, -0.63357, -0.12306, -0.16716, -0.63357],
        [0.17317, -0.33658, -0.48577, -0.46007, -0.50862, -0.63357],
        [-0.14945, -0.63357, -0.63357, -0.10576, -0.10618, -0.63357],
    ],
    128: [
        [1.23901, 0.76917, 0.87262, 0.8794, -0.10413, -0.58483],
        [0.6732, 0.17623, -0.58483, -0.02249, -0.06839, -0.58483],
        [0.20941, -0.29964, -0.11267, -0.46266, -0.53051, -0.58483],
        [-0.11074, -0.58483, -0.58483, -0.24138, -0.2466, -0.58483],
    ],
}
MEAN_LOG_MEL = {80: -0.373636, 128: -0.372508}


def chirp(rate):
    t = np.arange(rate * 3 // 2) / rate
    return 0.3 * np.sin(2 * np.pi * (100 + 2000 * t) * t) + 0.2 * np.sin(2 * np.pi * 440 * t) + 0.05


def save_clip(path, rate, *channels):
    path.parent.mkdir(exist_ok=True, parents=True)
    plain = path.with_suffix(".wav")
    with wave.open(str(plain), "wb") as file:
        file.setparams((len(channels), 2, rate, 0, "NONE", ""))
        file.writeframes(np.round(np.stack(channels, 1) * 32768).astype("<i2").tobytes())
    if path != plain:
        subprocess.run([Path(sys.prefix, "bin/sndfile-convert"), plain, path], check=True)
        plain.unlink()
    return path


def listener(folder, config, inputs="float[b,n] input_values"):
    folder.mkdir()
    name = inputs.split(", ")[0].split()[-1]
    onnx.save(parse(f"({inputs}) => (y) {{ y = Relu({name}) }}"), folder / "model.onnx")
    (folder / "preprocessor_config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def clips(tmp_path):
    return save_clip(tmp_path / "clips/a.wav", 16000, chirp(16000)).parent


@pytest.mark.parametrize("bands", LOG_MEL)
def test_log_mel_is_that_of_transformers(clips, tmp_path, bands):
    config = {**WHISPER, "feature_size": bands}
    model = listener(tmp_path / "model", config, f"float[b,{bands},3000] input_features")
    [[features]] = fed(clips, model)[0][0].values()
    picked = features[:: bands // 4 + 3][:, [0, 1, 40, 149, 151, 2999]]
    np.testing.assert_allclose(picked, LOG_MEL[bands], atol=1e-4)
    assert features[:, :152].mean() == pytest.approx(MEAN_LOG_MEL[bands], abs=1e-5)


@pytest.mark.parametrize("section", ["feature_extractor", "audio_processor"])
def test_the_settings_may_be_a_section_of_a_processors(clips, tmp_path, section):
    model = listener(tmp_path / "model", WHISPER, "float[b,80,3000] input_features")
    [wanted], _ = fed(clips, model)
    (model / "preprocessor_config.json").unlink()
    (model / "processor_config.json").write_text(json.dumps({section: WHISPER}))
    np.testing.assert_array_equal(fed(clips, model)[0][0][""], wanted[""])


def test_a_waveform_is_that_of_transformers(clips, tmp_path):
    inputs = "float[b,n] input_values, int32[b,n] attention_mask"
    [sample], _ = fed(clips, listener(tmp_path / "model", WAV2VEC2, inputs))
    expected = [-0.001275, 1.057063, 1.004758, -0.937009]
    np.testing.assert_allclose(sample["input_values"][0, [0, 7, 9001, 23999]], expected, atol=1e-5)
    assert sample["attention_mask"].tolist() == [[1] * 24000]


def test_any_format_rate_and_channel_count_gives_the_same_wave(tmp_path):
    folder = tmp_path / "clips"
    save_clip(folder / "a.wav", 22050, chirp(22050))
    save_clip(folder / "deep/b.flac", 44100, 1.5 * chirp(44100), 0.5 * chirp(44100))
    save_clip(folder / "deep/c.ogg", 48000, chirp(48000))
    (folder / "a.wav").rename(folder / "A.WAV")
    (folder / "cover.jpg").touch()
    samples, _ = fed(folder, listener(tmp_path / "model", {**WAV2VEC2, "do_normalize": False}))
    # sndfile-convert brings an Ogg file to full scale.
    gains = [1, 1, chirp(48000).max()]
    for sample, gain, least_db in zip(samples, gains, [60, 60, 20], strict=True):
        assert sample[""].shape == (1, 24000)
        assert judge.sqnr([chirp(16000)[200:-200]], [gain * sample[""][0, 200:-200]]) > least_db


def test_a_fixed_length_is_padded_or_cut_aloud(clips, tmp_path):
    save_clip(clips / "b.wav", 16000, chirp(16000)[:1000])
    inputs = "float[1,16000] input_values, int64[1,16000] attention_mask"
    [long, short], said = fed(clips, listener(tmp_path / "model", WAV2VEC2, inputs))
    assert "cut 1 clip to 1 s" in said
    assert long["attention_mask"].all()
    assert short["attention_mask"].sum() == 1000
    assert short["input_values"][0, :1000].std() == pytest.approx(1, abs=1e-3)
    assert not short["input_values"][0, 1000:].any()


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("b.wav", lambda data: b""),
        ("b.wav", lambda data: b"<html>Not found</html>"),
        ("b.wav", lambda data: data[:44]),
        ("b.wav", lambda data: data[: len(data) // 2]),
        ("b.flac", lambda data: data[: len(data) // 2]),
        ("b.flac", lambda data: data[:9000] + bytes(500) + data[9500:]),
        ("b.ogg", lambda data: data[:-1000]),
    ],
    ids=["empty", "text", "header", "cut-wav", "cut-flac", "holed-flac", "cut-ogg"],
)
def test_a_damaged_clip_is_named_or_skipped(clips, tmp_path, name, damage):
    path = save_clip(clips / name, 16000, chirp(16000))
    path.write_bytes(damage(path.read_bytes()))
    model = listener(tmp_path / "model", WAV2VEC2)
    assert f"{name}`: cannot read the clip" in refused(model, clips)
    assert len(fed(clips, model, "--skip-bad")[0]) == 1


def test_a_wav_written_to_a_pipe_has_no_length_and_is_read(clips, tmp_path):
    data = (clips / "a.wav").read_bytes()
    (clips / "a.wav").write_bytes(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])
    assert fed(clips, listener(tmp_path / "model", WAV2VEC2))[0][0][""].shape == (1, 24000)


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"feature_extractor_type": "ASTFeatureExtractor"}, "`ASTFeatureExtractor`"),
        ({**WHISPER, "hop_length": 0}, "`hop_length` is 0"),
        ({**WAV2VEC2, "sampling_rate": "fast"}, "`sampling_rate`"),
        ([], "not a JSON object"),
    ],
)
def test_unknown_settings_are_refused(clips, tmp_path, config, complaint):
    assert complaint in refused(listener(tmp_path / "model", config), clips)


def test_a_bare_model_is_given_its_settings(clips, tmp_path):
    folder = listener(tmp_path / "model", WAV2VEC2)
    bare = shutil.copyfile(folder / "model.onnx", tmp_path / "bare.onnx")
    assert "--audio-config" in refused(bare, clips)
    assert len(fed(clips, bare, "--audio-config", folder)[0]) == 1


def test_a_speech_folder_is_quantized_from_clips(clips, tmp_path):
    folder = save_translator(tmp_path / "model")
    hearing = """(float[b,16,100] input_features) => (last_hidden_state) {
        frames = Transpose<perm=[0,2,1]>(input_features)
        last_hidden_state = MatMul(frames, w[16,32])
    }"""
    onnx.save(parse(hearing), folder / "encoder_model.onnx")
    config = {**WHISPER, "feature_size": 16, "chunk_length": 1}
    (folder / "preprocessor_config.json").write_text(json.dumps(config))
    onnxq("quantize", folder, "-c", clips, "-o", tmp_path / "out", "--weights-only")
    for name in "encoder_model.onnx", "decoder_with_past_model.onnx":
        samples = [
            {key or "input_features": value for key, value in sample.items()}
            for sample in fed(clips, folder / name)[0]
        ]
        runs = [[*judge.infer(f / name, samples).values()] for f in (folder, tmp_path / "out")]
        assert 20 < judge.sqnr(runs[0][0], runs[1][0]) < 80
