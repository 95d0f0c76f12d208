#include "capture/manifest.h"

#include <charconv>

#include "core/text.h"
#include "data/reader.h"
#include "data/text_file.h"
#include "onnxq/process.h"
#include "report/json.h"
#include "tap/ledger.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

constexpr const char* kVersionKey = "capture_version";
constexpr int kManifestVersion = 1;

double seconds_at(const Json& object, const char* key) {
  const double seconds = object.at(key);
  if (seconds < 0) fail("`{}` is negative", key);
  return seconds;
}

CapturedModel parse_model_entry(const Json& entry) {
  CapturedModel model{.name = entry.at("name"),
                      .file = entry.at("file").get<std::string>(),
                      .source = entry.at("source").get<std::string>(),
                      .runs = entry.at("runs"),
                      .seconds = seconds_at(entry, "seconds"),
                      .samples = entry.at("samples"),
                      .streams = entry.at("streams"),
                      .sample_bytes = entry.at("sample_bytes")};
  const std::string digest = entry.at("digest");
  const char* end = digest.data() + digest.size();
  if (digest.size() != 16 || std::from_chars(digest.data(), end, model.digest, 16).ptr != end)
    fail("the digest {} is not 16 hexadecimal digits", quote(digest));
  if (model.name.empty() || model.name.starts_with('.') ||
      fs::path(model.name).filename() != model.name)
    fail("the name {} is not that of a folder", quote(model.name));
  if (model.file.empty() || model.file.has_root_path() || std::ranges::contains(model.file, ".."))
    fail("the file {} is not inside the folder", quote_path(model.file));
  return model;
}

}  // namespace

std::string to_json(const CaptureReport& report) {
  Json models = Json::array();
  for (const CapturedModel& model : report.models) {
    models.push_back({{"name", model.name},
                      {"file", model.file.string()},
                      {"source", model.source.string()},
                      {"digest", fmt::format("{:016x}", model.digest)},
                      {"runs", model.runs},
                      {"seconds", model.seconds},
                      {"samples", model.samples},
                      {"streams", model.streams},
                      {"sample_bytes", model.sample_bytes}});
  }
  return dump({{kVersionKey, kManifestVersion},
               {"onnxq_version", version()},
               {"seconds", report.seconds},
               {"working_seconds", report.working_seconds},
               {"models", models}});
}

bool is_manifest(const fs::path& file) {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) && read_text(file).contains(kVersionKey);
}

CaptureReport read_manifest(const fs::path& file) {
  const std::string text = read_text(file);
  std::string reason;
  try {
    const Json manifest = Json::parse(text);
    if (const Json& stored = manifest.at(kVersionKey); stored != kManifestVersion) {
      fail("it has version {}, and this onnxq reads {}; upgrade onnxq", printable(stored.dump()),
           kManifestVersion);
    }
    CaptureReport report{.output = file.parent_path(),
                         .seconds = seconds_at(manifest, "seconds"),
                         .working_seconds = seconds_at(manifest, "working_seconds")};
    for (const Json& entry : manifest.at("models")) {
      const CapturedModel model = parse_model_entry(entry);
      if (std::ranges::contains(report.models, model.name, &CapturedModel::name))
        fail("it lists {} twice", quote(model.name));
      report.models.push_back(model);
    }
    if (report.models.empty() || report.models.size() > tap::kMostModels)
      fail("it must list from 1 to {} models", tap::kMostModels);
    return report;
  } catch (const Json::exception& error) {
    reason = printable(error.what());
  } catch (const Error& error) {
    reason = error.what();
  }
  fail("cannot read {}: {}; or run `onnxq capture` again", quote_path(file), reason);
}

}  // namespace onnxq
