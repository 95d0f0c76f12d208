#include "graph/io.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx/defs/parser.h>

#include <array>
#include <climits>
#include <set>

#include "core/derived.h"
#include "core/text.h"
#include "graph/proto.h"
#include "graph/provenance.h"
#include "graph/schema.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

bool parse_file(const fs::path& path, google::protobuf::MessageLite& message) {
  const MappedFile file = map_file(path);
  const std::string_view text(reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size());
  if (text.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the file itself; run `git lfs pull`", quote_path(path));
  }
  return text.size() < INT_MAX &&
         message.ParseFromArray(text.data(), static_cast<int>(text.size()));
}

Model finish_loading(onnx::ModelProto& proto, const fs::path& folder) {
  Model model = take_model(proto, folder);
  settle_opset(model);
  check_model(model);
  read_provenance(model);
  return model;
}

void collect_data_files(const onnx::GraphProto& graph, std::set<std::string>& files) {
  const auto collect = [&](const onnx::TensorProto& tensor) {
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") files.insert(entry.value());
    }
  };
  std::ranges::for_each(graph.initializer(), collect);
  for (const auto& node : graph.node()) {
    for (const auto& attribute : node.attribute()) {
      collect(attribute.t());
      collect_data_files(attribute.g(), files);
    }
  }
}

uint64_t bytes_of_weights(const Model& model) {
  uint64_t bytes = 0;
  for (const auto& [name, tensor] : model.constants) bytes += byte_size(tensor);
  return bytes;
}

}  // namespace

Model load_model(const fs::path& path) {
  onnx::ModelProto proto;
  // The opsets are stored after the graph, so a file cut between the two still parses.
  if (!parse_file(path, proto) || !proto.has_graph() || proto.opset_import().empty()) {
    fail(
        "{} is not a whole ONNX model: it is truncated or in another format; copy or export it "
        "again",
        quote_path(path));
  }
  try {
    const fs::path folder = fs::absolute(path).parent_path();
    std::set<std::string> data_files;
    collect_data_files(proto.graph(), data_files);
    Model model = finish_loading(proto, folder);
    model.file = path;
    model.stored_bytes = fs::file_size(path);
    for (const std::string& name : data_files) {
      std::error_code error;
      const uintmax_t size = fs::file_size(model.data_files.emplace_back(folder / name), error);
      if (!error) model.stored_bytes += size;
    }
    return model;
  } catch (const Error& error) {
    fail("{}: {}", quote_path(path), error.what());
  }
}

std::map<std::string, std::string> load_metadata(const fs::path& path) {
  using Wire = google::protobuf::internal::WireFormatLite;
  const MappedFile file = map_file(path);
  google::protobuf::io::CodedInputStream input(
      reinterpret_cast<const uint8_t*>(file.bytes.data()),
      static_cast<int>(std::min<size_t>(file.bytes.size(), INT_MAX)));
  constexpr uint32_t kEntry =
      Wire::MakeTag(onnx::ModelProto::kMetadataPropsFieldNumber, Wire::WIRETYPE_LENGTH_DELIMITED);
  std::map<std::string, std::string> metadata;
  // `load_model` is the one to report a damaged file.
  for (uint32_t tag = input.ReadTag(); tag != 0; tag = input.ReadTag()) {
    onnx::StringStringEntryProto entry;
    if (tag == kEntry ? !Wire::ReadMessage(&input, &entry) : !Wire::SkipField(&input, tag)) break;
    if (tag == kEntry) metadata[entry.key()] = entry.value();
  }
  return metadata;
}

Model parse_model(const std::string& text) {
  onnx::ModelProto proto;
  const onnx::Common::Status status = onnx::OnnxParser::Parse(proto, text.c_str());
  if (!status.IsOK()) fail("{}", printable(status.ErrorMessage()));
  return finish_loading(proto, fs::current_path());
}

Tensor load_tensor(const fs::path& path) {
  onnx::TensorProto proto;
  if (!parse_file(path, proto)) {
    fail("{} is not a serialized ONNX tensor; save it again", quote_path(path));
  }
  try {
    ExternalFiles files{fs::absolute(path).parent_path()};
    return take_tensor(proto, files);
  } catch (const Error& error) {
    fail("{}: {}", quote_path(path), error.what());
  }
}

bool is_huge(const Model& model) { return needs_data_file(model, kMostInlineBytes); }

bool needs_data_file(const Model& model, uint64_t inline_limit) {
  return bytes_of_weights(model) > inline_limit;
}

std::string data_file_name(const fs::path& path, const DataLayout& layout, size_t index) {
  return path.filename().string() + layout.suffix + (index == 0 ? "" : fmt::format("_{}", index));
}

fs::path data_file_of(const fs::path& path, const DataLayout& layout, size_t index) {
  if (is_stream(path)) {
    fail_usage("{} is a stream, so external data cannot lie beside it; write to a file",
               quote_path(path));
  }
  std::error_code ignored;
  const fs::path model = fs::is_symlink(path, ignored) ? real_path(path) : path;
  return model.parent_path() / data_file_name(model, layout, index);
}

uint64_t PendingModel::write(const Model& model, uint64_t inline_limit) {
  const size_t least_files = std::max<size_t>(layout_.files, needs_data_file(model, inline_limit));
  const uint64_t share = bytes_of_weights(model) / std::max<size_t>(least_files, 1);
  std::string data_name;
  uint64_t data_size = 0;
  uint64_t in_earlier_files = 0;
  const auto start_file = [&] {
    const fs::path data_path = data_file_of(path_, layout_, data_files_.size());
    data_name = data_path.filename().string();
    data_files_.emplace_back(data_path);
    in_earlier_files += std::exchange(data_size, 0);
  };
  if (least_files > 0) start_file();
  const auto place = [&](const std::string&, const Tensor& tensor,
                         bool) -> std::optional<ExternalPlace> {
    if (least_files == 0 || byte_size(tensor) <= kInlineConstantBytes) return std::nullopt;
    const bool has_its_share = data_files_.size() < least_files &&
                               in_earlier_files + data_size >= share * data_files_.size();
    const bool would_overflow =
        layout_.limits_files && data_size + byte_size(tensor) > kMostInlineBytes;
    if (data_size > 0 && (has_its_share || would_overflow)) start_file();
    // On a page boundary, a runtime can map the tensor rather than read it.
    static constexpr std::array<std::byte, 4096> kPage{};
    const uint64_t offset = (data_size + kPage.size() - 1) / kPage.size() * kPage.size();
    data_files_.back().write(std::span(kPage).first(offset - data_size));
    data_files_.back().write(computed(tensor).bytes());
    data_size = offset + byte_size(tensor);
    return ExternalPlace{data_name, offset};
  };
  std::string bytes;
  if (!write_model(model, place).SerializeToString(&bytes)) {
    fail("cannot write {}: its graph alone exceeds protobuf's 2 GB", quote_path(path_));
  }
  while (data_files_.size() < least_files) start_file();  // A loader fetches even an empty one.
  file_.write(bytes);
  for (PendingFile* file : files()) file->finish();
  return bytes.size() + in_earlier_files + data_size;
}

std::vector<PendingFile*> PendingModel::files() {
  std::vector<PendingFile*> all;
  for (PendingFile& file : data_files_) all.push_back(&file);
  all.push_back(&file_);
  return all;
}

DetachedModel serialize_detached(const Model& model) {
  DetachedModel detached;
  const auto place = [&](const std::string& name, const Tensor& tensor, bool in_subgraph) {
    // ONNX Runtime only takes constants of the main graph this way.
    const bool detach =
        !in_subgraph && is_numeric(tensor.type) && byte_size(tensor) > kInlineConstantBytes;
    if (detach) detached.constants.emplace_back(name, tensor);
    return detach ? std::optional(ExternalPlace{"detached"}) : std::nullopt;
  };
  if (!write_model(model, place).SerializeToString(&detached.proto)) {
    fail("the weights inside the model's subgraphs exceed protobuf's 2 GB; split the model");
  }
  return detached;
}

}  // namespace onnxq
