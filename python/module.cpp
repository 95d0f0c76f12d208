// The native half of the Python package. It takes paths and returns text; onnxq/*.py does the rest.
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "keywords.h"
#include "onnxq/onnxq.h"

namespace onnxq::python {
namespace {

using Path = std::filesystem::path;

/// Each callback is also where a pending Ctrl-C becomes an exception, which cancels the job.
template <class... Args>
std::function<void(Args...)> with_gil(auto call) {
  return [call](Args... args) {
    const nb::gil_scoped_acquire lock;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    call(args...);
  };
}

Monitor monitor_of(nb::handle listener) {
  const auto forward = [listener](const char* method) {
    return with_gil<std::string_view>(
        [=](std::string_view message) { listener.attr(method)(printable(message)); });
  };
  return {.progress = with_gil<std::string_view, size_t, size_t>(
              [=](std::string_view stage, size_t done, size_t total) {
                listener.attr("progress")(std::string(stage), done, total);
              }),
          .warning = forward("warning"),
          .note = forward("note"),
          .poll = with_gil<>([] {})};
}

auto without_gil(const auto& work) {
  const nb::gil_scoped_release unlock;
  return work();
}

nb::tuple run_quantize(const Path& model, const Path& output, const nb::dict& keywords,
                       nb::handle metric, double max_drop, nb::handle listener) {
  auto options = from_keywords<QuantizeOptions>(keywords);
  options.max_drop = max_drop;
  if (!metric.is_none()) {
    options.metric = [metric](const Path& candidate) {
      const nb::gil_scoped_acquire lock;
      return static_cast<double>(nb::float_(metric(candidate)));
    };
  }
  const auto report =
      without_gil([&] { return quantize_models(model, output, options, monitor_of(listener)); });
  return nb::make_tuple(to_text(report), to_json(report));
}

nb::tuple run_calibrate(const Path& model, const Path& output, const nb::dict& keywords,
                        nb::handle listener) {
  const auto options = from_keywords<CalibrateOptions>(keywords);
  const CalibrateReport report =
      without_gil([&] { return calibrate(model, output, options, monitor_of(listener)); });
  return nb::make_tuple(to_text(report), to_json(report));
}

nb::tuple run_debug(const Path& float_model, const Path& qdq_model, const nb::dict& keywords,
                    nb::handle listener) {
  const auto options = from_keywords<DebugOptions>(keywords);
  const auto report = without_gil(
      [&] { return debug_models(float_model, qdq_model, options, monitor_of(listener)); });
  return nb::make_tuple(to_text(report, options.top), to_json(report),
                        report.size() == 1 ? to_html(report[0]) : "");
}

nb::tuple run_inspect(const Path& model, const nb::dict& keywords, nb::handle listener) {
  const auto options = from_keywords<InspectOptions>(keywords);
  const auto report =
      without_gil([&] { return inspect_models(model, options, monitor_of(listener)); });
  return nb::make_tuple(to_text(report), to_json(report));
}

void run_prepare(const Path& model, const Path& output, const nb::dict& keywords,
                 nb::handle listener) {
  const auto options = from_keywords<PrepareOptions>(keywords);
  without_gil([&] { prepare_model(model, output, options, monitor_of(listener)); });
}

RangeTable run_tensor_ranges(const Path& model, const nb::dict& keywords, nb::handle listener) {
  const auto options = from_keywords<RangeOptions>(keywords);
  return without_gil([&] { return tensor_ranges(model, options, monitor_of(listener)); });
}

Recording start_recording(const Path& output, const nb::dict& keywords) {
  return {output, from_keywords<CaptureOptions>(keywords)};
}

nb::tuple finish_recording(Recording& recording, nb::handle listener) {
  const CaptureReport report = without_gil([&] { return recording.finish(monitor_of(listener)); });
  return nb::make_tuple(to_text(report), to_json(report));
}

void raise(const char* type, const Error& error) {
  PyErr_SetString(nb::module_::import_("onnxq._errors").attr(type).ptr(),
                  printable(error.what()).c_str());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const UsageError& error) {
    raise("UsageError", error);
  } catch (const BudgetError& error) {
    raise("BudgetError", error);
  } catch (const Error& error) {
    raise("Error", error);
  }
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param,modernize-*)
  using nb::arg;
  nb::register_exception_translator(translate);
  module.attr("version") = std::string(version());
  module.def("quantize", run_quantize, arg(), arg(), arg(), arg().none(), arg(), arg());
  module.def("calibrate", run_calibrate);
  module.def("debug", run_debug);
  module.def("inspect", run_inspect);
  module.def("prepare", run_prepare);
  module.def("tensor_ranges", run_tensor_ranges);
  module.def("write_tensorrt_tables", write_tensorrt_tables);
  nb::class_<Recording>(module, "Recording")
      .def(nb::new_(&start_recording))
      .def("environment", &Recording::environment)
      .def("python_hook", &Recording::python_hook)
      .def("finish", finish_recording);
  module.def("keywords", [] {
    nb::dict all;
    all["Quantize"] = describe_keywords<QuantizeOptions>();
    all["Calibrate"] = describe_keywords<CalibrateOptions>();
    all["Debug"] = describe_keywords<DebugOptions>();
    all["Inspect"] = describe_keywords<InspectOptions>();
    return all;
  });
}

}  // namespace onnxq::python
