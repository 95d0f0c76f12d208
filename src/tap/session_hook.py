"""Reports the sessions and runs of ONNX Runtime's Python package to the tap (tap.h).

That package calls the runtime's C++ classes and not its C API, so its own classes are wrapped. This
runs in the user's Python, from 3.8 on, where onnxq need not be installed.
"""

from __future__ import annotations

import ctypes
import functools
import os
import time
import weakref
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import numpy as np

# ONNX's numbers for the types.
_TYPES = {
    np.dtype(name): number
    for number, name in enumerate("- f4 u1 i1 u2 i2 i4 i8 - ? f2 f8 u4 u8".split())  # noqa: SIM905
    if name != "-"
}
_DTYPES = {number: dtype for dtype, number in _TYPES.items()}
_STRING = 8
_DECLARED = {f"tensor({dtype})": dtype for dtype in _TYPES}
_DECLARED.update({"tensor(float)": np.dtype("f4"), "tensor(double)": np.dtype("f8")})


class _Value(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int64),
        ("rank", ctypes.c_uint64),
        ("shape", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        ("bytes", ctypes.c_uint64),
    )


def _load_tap(folder: str) -> ctypes.CDLL:
    # The calls keep the interpreter's lock, so no other thread changes an array meanwhile.
    tap = ctypes.PyDLL(os.path.join(folder, "libonnxq_tap.so"))
    text, number, pointer, flag = ctypes.c_char_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_bool
    signatures: dict[str, tuple[Any, list[Any]]] = {
        "attach": (flag, []),
        "model": (number, [text, text, number]),
        "replacement": (text, [number]),
        "swapped": (None, [number]),
        "problem": (None, [number, text]),
        "begin": (None, [pointer, number, number, pointer, number]),
        "end": (None, [pointer, flag, number, pointer, number]),
    }
    for name, (result, arguments) in signatures.items():
        function = getattr(tap, "onnxq_tap_" + name)
        function.restype, function.argtypes = result, arguments
    return tap


def _array_at(address: int, dtype: Any, shape: Iterable[int]) -> Any:
    """A view of memory that the program owns."""
    dtype, shape = np.dtype(_DTYPES.get(dtype, dtype)), tuple(shape)
    size = dtype.itemsize * int(np.prod(shape))
    memory = (ctypes.c_char * size).from_address(address) if size else b""
    return np.frombuffer(memory, dtype).reshape(shape)


def _as_array(value: Any) -> Any:
    """None for what is no tensor in the CPU's memory."""
    if isinstance(value, (np.ndarray, np.generic)):
        return value
    if not (hasattr(value, "is_tensor") and value.is_tensor()):
        return None
    if value.device_name().lower() != "cpu":
        return None
    if value.data_type() == "tensor(string)":
        return value.numpy()
    dtype = _DECLARED.get(value.data_type())
    return None if dtype is None else _array_at(value.data_ptr(), dtype, value.shape())


def _views(named: Iterable[tuple[str, Any]]) -> tuple[Any, list[Any]]:
    """The tap's array of values, and the arrays that must outlive it."""
    views, arrays = [], []
    for name, value in named:
        array = _as_array(value)
        if array is None:
            views.append(_Value(name.encode()))
            continue
        shape = np.array(array.shape, np.int64).tobytes()
        rank, kind = array.ndim, _TYPES.get(array.dtype, 0)
        if array.dtype.kind in "OSU":
            texts = [t if isinstance(t, bytes) else str(t).encode() for t in array.ravel()]
            kind = 0 if any(b"\0" in text for text in texts) else _STRING
            array = np.frombuffer(b"".join(text + b"\0" for text in texts), np.uint8)
        arrays.append(np.ascontiguousarray(array))
        address = arrays[-1].__array_interface__["data"][0]
        views.append(_Value(name.encode(), kind, rank, shape, address, array.nbytes))
    return (_Value * len(views))(*views), arrays


def _fed(session: Any, feed: Any) -> Iterable[tuple[str, Any]]:
    """A list stands for a tensor of the type that the model declares."""
    for name, value in feed.items():
        if isinstance(value, list):
            declared = {entry.name: entry.type for entry in session.get_inputs()}.get(name, "")
            if declared.startswith("tensor"):
                value = np.array(value, _DECLARED.get(declared, object))
        if value is not None:
            yield name, value


class _Hook:
    """No failure in here may reach the program: each becomes a problem that onnxq reports."""

    def __init__(self, folder: str) -> None:
        self.tap = _load_tap(folder)
        self.wants_values = self.tap.onnxq_tap_attach()
        self.models: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        # For each binding and input, a function that gives its value when a session runs.
        self.bound: weakref.WeakKeyDictionary[Any, dict[str, Callable[[Any], Any]]]
        self.bound = weakref.WeakKeyDictionary()

    def report(self, model: int, error: Exception) -> None:
        self.tap.onnxq_tap_problem(model, str(error).encode(errors="replace"))

    def model_of(self, session: Any) -> int:
        """A session that is older than the hook is entered when it first runs."""
        try:
            if session not in self.models:
                path, content = session._model_path, session._model_bytes or b""
                name = os.fsencode(path) if path else None
                self.models[session] = self.tap.onnxq_tap_model(name, content, len(content))
            return self.models[session]
        except Exception as error:
            self.report(-1, error)
            return -1

    def create(self, create: Any, session: Any, *args: Any, **kwargs: Any) -> Any:
        model = self.model_of(session)
        replacement = self.tap.onnxq_tap_replacement(model)
        if replacement:
            # Libraries such as optimum look for their settings beside `_model_path`.
            own_path, session._model_path = session._model_path, os.fsdecode(replacement)
            try:
                result = create(session, *args, **kwargs)
                self.tap.onnxq_tap_swapped(model)
                return result
            except Exception as error:
                self.report(model, error)
            finally:
                session._model_path = own_path
        return create(session, *args, **kwargs)

    def begin(self, session: Any, inputs: Callable[[], Iterable[tuple[str, Any]]]) -> Any:
        since, model = time.monotonic_ns(), self.model_of(session)
        run, views, _arrays = ctypes.create_string_buffer(256), None, None
        try:
            if self.wants_values:
                views, _arrays = _views(inputs())
        except Exception as error:
            self.report(model, error)
        self.tap.onnxq_tap_begin(run, model, since, views, len(views or ()))
        return run

    def end(self, run: Any, outputs: Callable[[], Iterable[Any]] | None) -> None:
        since, views, _arrays = time.monotonic_ns(), None, None
        try:
            if self.wants_values and outputs:
                views, _arrays = _views(("", output) for output in outputs())
        except Exception:
            views = None  # Outputs only tell which runs belong to one stream.
        self.tap.onnxq_tap_end(run, outputs is not None, since, views, len(views or ()))

    def call(self, run: Any, work: Callable[[], Any], outputs: Any = None) -> Any:
        try:
            result = work()
        except BaseException:
            self.end(run, None)
            raise
        self.end(run, outputs or (lambda: result))
        return result

    def run(self, run: Any, session: Any, *args: Any, **kwargs: Any) -> Any:
        feed = kwargs.get("input_feed", kwargs.get("input_dict_ort_values"))
        begun = self.begin(session, lambda: _fed(session, args[1] if feed is None else feed))
        return self.call(begun, lambda: run(session, *args, **kwargs))

    def run_async(self, run: Any, session: Any, *args: Any, **kwargs: Any) -> Any:
        given = _by_name(["output_names", "input_feed", "callback", "user_data"], args, kwargs)
        begun = self.begin(session, lambda: _fed(session, given["input_feed"]))

        def done(outputs: Any, user_data: Any, error: str) -> Any:
            self.end(begun, None if error else lambda: outputs)
            return given["callback"](outputs, user_data, error)

        if len(args) > 2:
            return run(session, *args[:2], done, *args[3:], **kwargs)
        return run(session, *args, **{**kwargs, "callback": done})

    def run_vector(self, run: Any, session: Any, *args: Any, **kwargs: Any) -> Any:
        names = ["run_options", "feed_names", "feeds", "fetch_names", "fetches"]
        given = _by_name(names, args, kwargs)
        begun = self.begin(session, lambda: zip(given["feed_names"], given["feeds"]))  # noqa: B905
        return self.call(begun, lambda: run(session, *args, **kwargs), lambda: given["fetches"])

    def run_bound(self, run: Any, session: Any, *args: Any, **kwargs: Any) -> Any:
        binding: Any = args[0] if args else kwargs.get("iobinding")

        def inputs() -> Iterable[tuple[str, Any]]:
            if binding not in self.bound:
                raise ValueError("its inputs were bound before the recording began")
            readers = self.bound[binding].items()
            return _fed(session, {name: read(session) for name, read in readers})

        def outputs() -> Any:
            return binding.get_outputs()

        return self.call(
            self.begin(session, inputs), lambda: run(session, *args, **kwargs), outputs
        )

    def bind_value(self, bind: Any, binding: Any, *args: Any, **kwargs: Any) -> Any:
        result = bind(binding, *args, **kwargs)
        given = _by_name(["name", "value"], args, kwargs)
        name = given.pop("name")
        value = next(iter(given.values()))
        self.bound.setdefault(binding, {})[name] = lambda _: value
        return result

    def bind_memory(self, bind: Any, binding: Any, *args: Any, **kwargs: Any) -> Any:
        result = bind(binding, *args, **kwargs)
        names = ["name", "device_type", "device_id", "element_type", "shape", "buffer_ptr"]
        given = _by_name(names, args, kwargs)
        shape = tuple(given["shape"])

        def read(session: Any) -> Any:
            # Another provider has copied the memory by now, so the program may have freed it.
            on_cpu = {"CPUExecutionProvider", "AzureExecutionProvider"}
            if given["device_type"] != "cpu" or not on_cpu.issuperset(session.get_providers()):
                return object()
            return _array_at(given["buffer_ptr"], given["element_type"], shape)

        self.bound.setdefault(binding, {})[given["name"]] = read
        return result

    def unbind(self, clear: Any, binding: Any) -> Any:
        self.bound[binding] = {}
        return clear(binding)


def _by_name(names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {**dict(zip(names, args)), **kwargs}  # noqa: B905


def _wrapped(method: Any, wrapper: Any) -> Any:
    @functools.wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        return wrapper(method, self, *args, **kwargs)

    return call


def install(module: ModuleType, folder: str) -> Callable[[], None]:
    """Wraps the classes of `onnxruntime_inference_collection`. Returns what undoes that."""
    hook = _Hook(folder)
    wrappers = [
        (module.InferenceSession, "_create_inference_session", hook.create),
        (module.Session, "run", hook.run),
        (module.Session, "run_with_ort_values", hook.run),
        (module.Session, "run_async", hook.run_async),
        (module.Session, "run_with_ortvaluevector", hook.run_vector),
        (module.Session, "run_with_iobinding", hook.run_bound),
        (module.IOBinding, "bind_cpu_input", hook.bind_value),
        (module.IOBinding, "bind_ortvalue_input", hook.bind_value),
        (module.IOBinding, "bind_input", hook.bind_memory),
        (module.IOBinding, "clear_binding_inputs", hook.unbind),
    ]
    originals = []
    for owner, name, wrapper in wrappers:
        if hasattr(owner, name):
            originals.append((owner, name, getattr(owner, name)))
            setattr(owner, name, _wrapped(getattr(owner, name), wrapper))

    def uninstall() -> None:
        for owner, name, method in originals:
            setattr(owner, name, method)

    return uninstall
