"""`--bundle sherpa-onnx`, loaded by that library, in its pinned release and an old one."""

import json

import guides
import jiwer
import kaldi_native_fbank
import numpy as np
import onnx
import pytest
import soundfile
from command import onnxq
from made_up import RATE, write_clips
from models import nodes
from scripts import python
from tiny_transducer import PARTS, save_transducer

ENDING = "-epoch-99-avg-1"
TRANSCRIBE = """import json, sys
import sherpa_onnx, soundfile

kind, pattern, *clips = sys.argv[1:]
parts = {part: f"model/{part}{pattern}" for part in ["encoder", "decoder", "joiner"]}
recognizer = getattr(sherpa_onnx, kind).from_transducer(**parts, tokens="model/tokens.txt")
texts = []
for clip in clips:
    stream = recognizer.create_stream()
    stream.accept_waveform(*soundfile.read(clip, dtype="float32")[::-1])
    if kind == "OfflineRecognizer":
        recognizer.decode_stream(stream)
        texts.append(stream.result.text)
        continue
    stream.input_finished()
    while recognizer.is_ready(stream):
        recognizer.decode_stream(stream)
    texts.append(recognizer.get_result(stream))
print(json.dumps(texts))
"""


def transcribe(streams, pattern, clips, overlay=None):
    kind = "OnlineRecognizer" if streams else "OfflineRecognizer"
    return json.loads(python("-c", TRANSCRIBE, kind, pattern, *clips, overlay=overlay))


def test_the_guide_can_be_run_twice(here):
    folder = save_transducer(here / "zipformer")
    write_clips(here / "clips")
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    for _ in range(2):
        assert guides.quantize("sherpa-onnx").count("loads in   ONNX Runtime 1.16 or later") == 3
    after = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert after.keys() - before.keys() == {f"{part}.int8.onnx" for part in PARTS}
    assert before.items() <= after.items()
    assert len(guides.load("sherpa-onnx")["text"]) > 5


@pytest.mark.parametrize("flags", [[], ["-c", "clips"]])
@pytest.mark.parametrize("streams", [False, True])
def test_transcripts_stay_the_same_on_a_new_and_an_old_runtime(here, streams, flags):
    source = save_transducer(here / "model", ENDING, streams)
    clips = write_clips(here / "clips")
    expected = transcribe(streams, f"{ENDING}.onnx", clips)
    assert len(set("".join(expected))) > 4
    source.rename("float")
    onnxq("quantize", "float", *flags, "--bundle", "sherpa-onnx", "-o", "model")
    assert nodes(onnx.load(f"model/encoder{ENDING}.int8.onnx"), "MatMulInteger")
    for overlay in [None, "old-sherpa"]:
        assert jiwer.cer(expected, transcribe(streams, f"{ENDING}.int8.onnx", clips, overlay)) < 0.1


def samples_for(part, clip):
    onnxq("samples", clip, "--model", f"model/{part}.onnx", "-o", part)
    return [np.load(path) for path in sorted(clip.parents[1].glob(f"{part}/*"))]


def test_the_features_are_those_of_sherpas_library(here):
    save_transducer(here / "model")
    [clip] = write_clips(here / "clips", 1)
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.snip_edges = 0, False
    options.mel_opts.num_bins, options.mel_opts.high_freq = 80, -400
    bank = kaldi_native_fbank.OnlineFbank(options)
    bank.accept_waveform(RATE, soundfile.read(clip)[0].tolist())
    bank.input_finished()
    expected = np.stack([bank.get_frame(i) for i in range(bank.num_frames_ready)])
    [sample] = samples_for("encoder", clip)
    assert sample["x_lens"].tolist() == [len(expected)]
    np.testing.assert_allclose(sample["x"][0], expected, atol=0.01)


@pytest.mark.parametrize("streams", [False, True])
def test_the_decoder_is_fed_the_tokens_that_sherpa_finds(here, streams):
    save_transducer(here / "model", streams=streams)
    [clip] = write_clips(here / "clips", 1)
    tokens = [context[0, -1] for context in samples_for("decoder", clip)[1:]]
    [expected] = transcribe(streams, ".onnx", [clip])
    assert "".join(chr(ord("a") - 1 + token) for token in tokens) == expected
