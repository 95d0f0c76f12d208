#include "bundle/replacing.h"

#include "core/files.h"
#include "core/text.h"
#include "data/bytes.h"
#include "graph/provenance.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// An empty file, as `mktemp` makes it, has nothing to lose.
bool has_content(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && fs::file_size(path, ignored) > 0;
}

/// Searching spares the loading of a large model. Its metadata comes last.
bool mentions(const fs::path& model, std::string_view text) {
  return has_content(model) && as_text(map_file(model).bytes).rfind(text) != std::string_view::npos;
}

[[noreturn]] void refuse_to_replace(const fs::path& target, std::string_view reason) {
  fail_usage("--output would overwrite {}, which {}; remove it, or write elsewhere",
             quote_path(target), reason);
}

}  // namespace

bool holds_other_bytes(const fs::path& target, const fs::path& source) {
  return has_content(target) && as_text(map_file(target).bytes) != as_text(map_file(source).bytes);
}

void require_replaceable_copy(const fs::path& target, const fs::path& source) {
  if (holds_other_bytes(target, source))
    refuse_to_replace(target, "differs from " + quote_path(source));
}

void require_replaceable_model(const fs::path& target, const fs::path& source) {
  if (!mentions(target, kProvenanceKey) && holds_other_bytes(target, source))
    refuse_to_replace(target, "onnxq did not write");
}

void require_replaceable_data(const fs::path& data, const fs::path& model) {
  if (has_content(data) && !mentions(model, data.filename().string())) {
    fail_usage(
        "the external data of {} would overwrite {}, which may belong to a model that was renamed; "
        "remove it, or choose another name",
        quote_path(model), quote_path(data));
  }
}

}  // namespace onnxq
