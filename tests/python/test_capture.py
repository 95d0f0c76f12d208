"""`onnxq capture` records a program's models and inputs, and leaves the program alone."""

import json
import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from command import BARE_ENVIRONMENT, BINARY, onnxq
from models import parse
from programs import capture, dense, manifest, number_of, numbers, program, recorded, recurrent

RUN_MANY = """
    session = ort.InferenceSession("dense.onnx")
    for n in range(int(sys.argv[1])):
        session.run(None, {"x": numbered(n)})
"""


def test_every_way_to_run_a_model_is_recorded(tmp_path):
    command = program(
        tmp_path,
        """
        import multiprocessing, pathlib, subprocess, threading
        session = ort.InferenceSession(pathlib.Path("dense.onnx"))
        def run(n):
            return session.run(None, {"x": numbered(n)})
        if len(sys.argv) > 1:
            os.chdir("/")
            sys.exit(run(int(sys.argv[1])) is None)
        value = lambda n: ort.OrtValue.ortvalue_from_numpy(numbered(n))
        run(0)
        session.run(output_names=["y"], input_feed={"x": numbered(1).tolist()})
        session.run(None, {"x": np.repeat(numbered(2), 2, axis=1)[:, ::2]})
        session.run(None, {"x": value(3)})
        session.run_with_ort_values(None, {"x": value(4)})
        binding = session.io_binding()
        binding.bind_output("y")
        binding.bind_cpu_input("x", numbered(5))
        session.run_with_iobinding(binding)
        bound = value(6)
        binding.bind_ortvalue_input("x", bound)
        session.run_with_iobinding(binding)
        memory = numbered(7)
        binding.bind_input("x", "cpu", 0, np.float32, [1, 8], memory.ctypes.data)
        session.run_with_iobinding(binding)
        memory[:] = numbered(8)
        session.run_with_iobinding(binding)
        options, done = ort.SessionOptions(), threading.Event()
        options.intra_op_num_threads = 2
        other, feed = ort.InferenceSession(open("dense.onnx", "rb").read(), options), numbered(9)
        other.run_async(None, {"x": feed}, lambda *_: done.set(), None)
        done.wait()
        threads = [threading.Thread(target=run, args=(n,)) for n in range(10, 14)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(run, range(14, 18))
        subprocess.run([sys.executable, "app.py", "18"], check=True)
        try:
            session.run(None, {"x": numbered(99, width=7)})
        except Exception as error:
            print(type(error).__name__)
        """,
    )
    process = capture(tmp_path, command)
    assert process.stdout == "InvalidArgument\n"
    assert "warning" not in process.stderr
    seen = tmp_path / "seen"
    assert numbers(seen) == list(range(19))
    for sample in recorded(seen).values():
        expected = np.random.default_rng(number_of(sample)).uniform(-1, 1, 8).astype(np.float32)
        assert (sample["x"][0, 1:] == expected[1:]).all()
    entry = manifest(seen)["dense"]
    assert (entry["runs"], entry["samples"], entry["streams"]) == (19, 19, 19)
    assert (seen / entry["file"]).read_bytes() == (tmp_path / "dense.onnx").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["app.py", "dense.onnx", "seen"]


def test_inputs_keep_their_types_and_shapes(tmp_path):
    model = parse("""(float16[n,2] x, int64 rate, bool[1] flag, string[2] s, float[0,3] none)
        => (a, b, c, d, e) {
        a = Identity(x) b = Identity(rate) c = Identity(flag) d = Identity(s) e = Identity(none)
    }""")
    code = """
        feed = {"x": np.array([[1, 2]], "f2"), "rate": np.array(2**40), "flag": np.array([True]),
                "s": np.array(["café", ""], object), "none": np.zeros((0, 3), "f4")}
        ort.InferenceSession("odd.onnx").run(None, feed)
    """
    capture(tmp_path, program(tmp_path, code, odd=model))
    [sample] = recorded(tmp_path / "seen", "odd").values()
    assert {name: (str(v.dtype), v.shape, v.tolist()) for name, v in sample.items()} == {
        "x": ("float16", (1, 2), [[1, 2]]),
        "rate": ("int64", (), 2**40),
        "flag": ("bool", (1,), [True]),
        "s": ("<U4", (2,), ["café", ""]),
        "none": ("float32", (0, 3), []),
    }


def test_the_draw_is_seeded_bounded_and_spread_over_the_run(tmp_path):
    command = [*program(tmp_path, RUN_MANY), "1000"]
    draws = []
    for output, seed in enumerate([0, 0, 1]):
        capture(tmp_path, command, "--max-samples", 200, "--seed", seed, output=str(output))
        draws.append(numbers(tmp_path / str(output)))
    assert draws[0] == draws[1] != draws[2]
    for draw in draws:
        assert len(set(draw)) == 200
        # 50 are expected in each quarter, with a standard deviation of 5.5.
        assert all(30 < count < 70 for count in np.histogram(draw, 4, (0, 1000))[0])


def test_the_limit_on_disk_holds_at_all_times_and_is_shared(tmp_path):
    code = """
        import glob
        wide, thin = ort.InferenceSession("wide.onnx"), ort.InferenceSession("dense.onnx")
        most = 0
        for n in range(150):
            wide.run(None, {"x": numbered(n, 4096)})
            if n >= 100:
                thin.run(None, {"x": numbered(n)})
            most = max(most, sum(map(os.path.getsize, glob.glob(".*/run*"))))
        print(most)
    """
    command = program(tmp_path, code, wide=dense(4096), dense=dense())
    process = capture(tmp_path, command, "--max-disk", 0.3)
    assert 250_000 < int(process.stdout) <= 300_000
    assert sum(file.stat().st_size for file in tmp_path.glob("seen/*/samples/*")) <= 300_000
    assert numbers(tmp_path / "seen") == list(range(100, 150))
    kept = numbers(tmp_path / "seen", "wide")
    assert kept[0] < 50 < 100 < kept[-1]
    assert "`wide` has only" in process.stderr


def test_streams_are_told_apart_however_they_carry_their_state(tmp_path):
    cached = parse("""(float[1,8] x, float[2,n,8] past) => (present) {
        row = Expand(x, shape)
        present = Concat<axis=1>(past, row)
    }""", shape=[2, 1, 8])  # fmt: skip
    tokens = parse("(float[1,8] x, int64[1,n] input_ids) => (a, b) { a = Abs(x) b = Neg(x) }")
    guided = parse("(float[1,8] x, float[1,512] prompt) => (a, b) { a = Abs(x) b = Abs(prompt) }")
    code = """
        names = ["recurrent", "cached", "tokens", "guided"]
        recurrent, cached, tokens, guided = (ort.InferenceSession(n + ".onnx") for n in names)
        states = [np.zeros((1, 16), "f4")] * 3
        for step in range(6):
            for s in range(3):
                feed = {"x": numbered(10 * s + step), "state": states[s]}
                states[s] = recurrent.run(None, feed)[1]
        for s in range(3):
            past = numbered(s, 16).reshape(2, 1, 8)
            for step in range(6):
                x = numbered(10 * s + step)
                # As in beam search, the rows change places.
                past = cached.run(None, {"x": x, "past": past})[0][::-1].copy()
                tokens.run(None, {"x": x, "input_ids": np.arange(step + 2)[None]})
                guided.run(None, {"x": x, "prompt": numbered(s, 512)})
    """
    models = {"recurrent": recurrent(), "cached": cached, "tokens": tokens, "guided": guided}
    capture(tmp_path, program(tmp_path, code, **models))
    for name in models:
        samples = recorded(tmp_path / "seen", name)
        pairs = {(stem.split(".step")[0], number_of(s) // 10) for stem, s in samples.items()}
        assert len(samples) == 18
        assert len(pairs) == len(dict(pairs)) == 3, name


@pytest.mark.parametrize("seed", range(3))
def test_no_stream_lies_on_both_sides_of_the_split(tmp_path, seed):
    rng = np.random.default_rng(seed)
    onnx.save(dense(), tmp_path / "model.onnx")
    (tmp_path / "samples").mkdir()
    # No sum of some of these lengths is that of others, so the count tells what was held out.
    lengths = rng.permutation([3, 7, 15])
    for stream, length in enumerate(lengths):
        for step in range(length):
            x = rng.uniform(-1, 1, (1, 8)).astype(np.float32)
            np.savez(tmp_path / f"samples/{stream}.step{step}.npz", x=x)
    flags = ["-c", "samples", "-o", "q.onnx", "--json-report", "r.json"]
    onnxq("quantize", "model.onnx", *flags, cwd=tmp_path)
    report = json.loads((tmp_path / "r.json").read_text())
    held_out = report["calibration"]["held_out"]
    assert held_out in (3, 7)
    worst = report["verification"]["outputs"][0]["worst_sample"]
    assert worst.startswith(f"samples/{list(lengths).index(held_out)}.step")


def test_a_model_is_kept_with_its_external_data_even_if_the_program_removes_it(tmp_path):
    code = """
        import shutil
        for folder in "ab":
            ort.InferenceSession(folder + "/model.onnx").run(None, {"x": numbered(0)})
            shutil.rmtree(folder)
    """
    command = program(tmp_path, code)
    for folder in "ab":
        (tmp_path / folder).mkdir()
        options = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
        onnx.save(dense(), tmp_path / folder / "model.onnx", **options)
    # The graphs are the same, so only the weights tell the two apart.
    (tmp_path / "b/w.bin").write_bytes(np.ones(128, np.float32).tobytes())
    capture(tmp_path, command)
    files = [tmp_path / "seen" / entry["file"] for entry in manifest(tmp_path / "seen").values()]
    weights = [onnx.numpy_helper.to_array(onnx.load(f).graph.initializer[0]) for f in files]
    assert [bool((weight == 1).all()) for weight in weights] == [False, True]


def test_streams_the_exit_code_and_the_users_own_start_up_pass_through(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("MARK = 'own'")
    code = """
        import sitecustomize
        ort.InferenceSession("dense.onnx").run(None, {"x": numbered(0)})
        print(sys.stdin.read(), sitecustomize.MARK, sys.argv[1:], sys.path)
        print("complaint", file=sys.stderr)
        sys.exit(7)
    """
    command = [*program(tmp_path, code), "--help", "--", "-q", ""]
    popen = {"input": "typed", "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    alone = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **popen)
    process = capture(tmp_path, command, "--quiet", code=7, **popen)
    assert process.stdout == alone.stdout
    assert process.stdout.startswith("typed own")
    assert process.stderr == "complaint\n"
    assert numbers(tmp_path / "seen") == [0]


def test_the_program_inherits_the_same_signals(tmp_path):
    command = ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]
    masks = [subprocess.check_output(command, text=True), capture(tmp_path, command).stdout]
    # The C library keeps the signals from 32 on for itself.
    alone, recorded_masks = ([int(word, 16) % 2**31 for word in m.split()[1::2]] for m in masks)
    assert recorded_masks == alone


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT), (os.kill, signal.SIGUSR1)],
)
def test_a_signal_arrives_once_and_ends_onnxq_as_it_does_the_program(tmp_path, send, number):
    code = f"""
        import signal, time
        got = []
        signal.signal({number:d}, lambda *_: got.append(1))
        ort.InferenceSession("dense.onnx").run(None, {{"x": numbered(0)}})
        print("ready", flush=True)
        while not got:
            time.sleep(0.001)
        time.sleep(0.3)
        print(len(got), flush=True)
        signal.signal({number:d}, signal.SIG_DFL)
        signal.raise_signal({number:d})
    """
    command = [BINARY, "capture", "-o", "seen", "--", *program(tmp_path, code)]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, process_group=0
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        time.sleep(0.01)
        send(process.pid, number)
        assert process.stdout.read() == b"1\n"
    assert process.returncode == -number
    assert numbers(tmp_path / "seen") == [0]


def test_a_program_that_is_killed_keeps_what_it_ran(tmp_path):
    command = [*program(tmp_path, RUN_MANY + "    os.kill(os.getpid(), 9)"), "5"]
    capture(tmp_path, command, code=-9)
    assert numbers(tmp_path / "seen") == list(range(5))


def test_a_failure_to_record_does_not_reach_the_program(tmp_path):
    code = """
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        session = ort.InferenceSession("dense.onnx")
        session.run(None, {"x": numbered(0)})
        ort.InferenceSession("lists.onnx").run(None, {"x": [numbered(0), numbered(1)]})
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        print(session.run(None, {"x": np.ones((100, 8), "f4")})[0].shape)
    """
    lists = parse("(seq(float[1,8]) x) => (y) { y = ConcatFromSequence<axis=0>(x) }")
    process = capture(tmp_path, program(tmp_path, code, dense=dense(), lists=lists))
    assert process.stdout == "(100, 16)\n"
    assert "some runs of `dense` were not recorded: a file could not be written" in process.stderr
    assert "`lists` was not recorded: its input `x` is not a tensor" in process.stderr
    assert list(manifest(tmp_path / "seen")) == ["dense"]


def test_nothing_is_run_if_the_recording_cannot_begin(tmp_path):
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    process = capture(tmp_path, ["touch", "ran"], code=1, preexec_fn=limit)
    assert "make room" in process.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["true"], "did not load ONNX Runtime where onnxq can see it"),
        ([sys.executable, "app.py", "0"], "loaded ONNX Runtime but ran no model"),
        ([sys.executable, "-E", "app.py", "1"], "run Python with -I, -E or -S"),
    ],
)
def test_a_run_that_saw_no_model_says_why(tmp_path, command, reason):
    program(tmp_path, RUN_MANY)
    assert reason in capture(tmp_path, command).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["app.py", "dense.onnx"]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("-o seen true", 2, "give the program to run after `--`"),
        ("-o seen --", 2, "give the program to run after `--`"),
        ("-o seen -- no-such-program", 1, "cannot run `no-such-program`"),
        ("-o full -- true", 2, "`full` exists and is not empty"),
        ("-o seen --max-samples 0 -- true", 2, "from 1 to 1000"),
        ("-o seen --max-disk nan -- true", 2, "megabytes above 0"),
    ],
)
def test_wrong_usage_is_named(tmp_path, words, code, message):
    (tmp_path / "full/file").mkdir(parents=True)
    assert message in onnxq("capture", *words.split(), code=code, cwd=tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["full"]


def test_a_with_block_records_old_sessions_and_new_processes(tmp_path):
    code = """
        import subprocess
        session = ort.InferenceSession("dense.onnx")
        run = lambda n: session.run(None, {"x": numbered(n)})
        if len(sys.argv) > 1:
            sys.exit(run(50) is None)
        import onnxq
        before = dict(os.environ), ort.InferenceSession.run
        run(100)
        for folder in ("seen", "again"):
            with onnxq.capture(folder, max_samples=30) as seen:
                for n in range(8):
                    run(n)
                subprocess.run([sys.executable, "app.py", "child"], check=True)
                if is_child := os.fork() == 0:
                    run(51)
                else:
                    os.wait()
            if is_child:
                os._exit(0)
            run(101)
        assert before == (dict(os.environ), ort.InferenceSession.run)
        print(seen.result["models"][0]["runs"], onnxq.quantize(seen, "out").path)
    """
    output = subprocess.check_output(
        program(tmp_path, code), cwd=tmp_path, env=BARE_ENVIRONMENT, timeout=60
    )
    assert output == b"10 out/dense.onnx\n"
    assert numbers(tmp_path / "seen") == numbers(tmp_path / "again") == [*range(8), 50, 51]
