#include "bundle/loaders.h"
#include "bundle/output_folder.h"
#include "data/reader.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// Most of sherpa-onnx's releases, and the apps that were built on them, hold this ONNX Runtime.
constexpr std::string_view kSherpaRuntime = "1.17";

/// Left to choose, onnxq might use 8-bit blocks, which need a far newer runtime.
QuantizeOptions for_old_runtimes(QuantizeOptions options) {
  SchemeOptions& scheme = options.scheme;
  const bool has_bytes = bit_width(scheme.weight_type.value_or(DataType::int8)) == 8;
  const bool names_a_form = scheme.weights_only || scheme.per_token || scheme.float_type ||
                            scheme.activation_type || scheme.format != Format::qdq || !has_bytes ||
                            options.tune || options.prefer != Preference::automatic;
  const bool is_onnx_runtime = std::ranges::contains(
      std::array{TargetName::ort_cpu, TargetName::ort_vnni, TargetName::ort_arm, TargetName::wasm},
      scheme.target);
  if (!is_onnx_runtime) return options;
  if (!names_a_form) scheme.dynamic = true;
  if (scheme.weights_only && has_bytes && !scheme.dequantize_weights) scheme.fold_at_load = true;
  return options;
}

}  // namespace

std::vector<QuantizeReport> bundle_for_sherpa(const ModelSet& models, const fs::path& output,
                                              const QuantizeOptions& options,
                                              const Monitor& monitor) {
  FileClaims claims;
  claims.add_options(options);
  std::vector<Product> products;
  for (const fs::path& name : models.names) {
    claims.load("the model", models.folder / name);
    products.push_back({models.folder / name, fs::path(name).replace_extension(".int8.onnx")});
  }
  std::vector<QuantizeReport> reports = quantize_into_folder(
      models.folder, products, output, for_old_runtimes(options), claims, monitor);
  for (const QuantizeReport& report : reports) {
    // Every release that onnxq knows has two digits after "1.".
    if (report.oldest_runtime.version.substr(0, kSherpaRuntime.size()) <= kSherpaRuntime) continue;
    warn(monitor, fmt::format("{} needs ONNX Runtime {}, for {}, and many builds of sherpa-onnx "
                              "hold {}; check yours",
                              quote_path(report.output), printable(report.oldest_runtime.version),
                              report.oldest_runtime.reason, kSherpaRuntime));
  }
  return reports;
}

bool looks_like_sherpa(const ModelSet& models) {
  std::error_code ignored;
  return fs::exists(models.folder / "tokens.txt", ignored) &&
         std::ranges::any_of(models.names, [](const fs::path& name) {
           return name.filename().string().starts_with("joiner");
         });
}

}  // namespace onnxq
