#include "graph/provenance.h"

#include <absl/strings/escaping.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "core/text.h"

namespace onnxq {
namespace {

using nlohmann::json;
constexpr int kVersion = 1;

std::string encode_floats(const std::vector<float>& values) {
  return absl::Base64Escape(
      {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
}

std::vector<float> decode_floats(const std::string& text) {
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes) || bytes.size() % sizeof(float) != 0) {
    fail("metadata entry `{}` has a damaged scale; remove the entry", kProvenanceKey);
  }
  std::vector<float> values(bytes.size() / sizeof(float));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

}  // namespace

void write_provenance(Model& model) {
  json nodes = json::object();
  for_each_node(model.graph, [&](const Node& node) {
    if (!node.sources.empty() && node.sources != std::vector{node.name})
      nodes[node.name] = node.sources;
  });
  json tensors = json::object();
  NameSet present;
  for_each_node(model.graph, [&](const Node& node) {
    present.insert(node.inputs.begin(), node.inputs.end());
    present.insert(node.outputs.begin(), node.outputs.end());
  });
  for (const auto& [name, origin] : model.origins) {
    if (!present.contains(name) && !present.contains(name + "_quantized") &&
        !present.contains(name + "_DequantizeLinear_Output"))
      continue;
    json& entry = tensors[name] = {{"source", origin.source}};
    if (origin.scale.empty()) continue;
    entry["axis"] = origin.axis;
    entry["scale"] = encode_floats(origin.scale);
  }
  json document{{"version", kVersion}, {"nodes", nodes}, {"tensors", tensors}};
  if (!model.run.flags.empty()) document["flags"] = model.run.flags;
  if (!model.run.first_sample.empty()) document["first_sample"] = model.run.first_sample;
  model.metadata[kProvenanceKey] = document.dump(-1, ' ', false, json::error_handler_t::replace);
}

void read_provenance(Model& model) {
  const std::string* text = lookup(model.metadata, kProvenanceKey);
  if (!text) return;
  try {
    const json document = json::parse(*text);
    if (const int version = document.at("version"); version > kVersion) {
      fail("a newer onnxq wrote it (provenance version {}); upgrade onnxq", version);
    }
    model.run = {document.value("flags", std::vector<std::string>()),
                 document.value("first_sample", "")};
    const json& nodes = document.at("nodes");
    for_each_node(model.graph, [&](Node& node) {
      if (nodes.contains(node.name)) nodes[node.name].get_to(node.sources);
    });
    for (const auto& [name, entry] : document.at("tensors").items()) {
      model.origins[name] = {entry.at("source"), entry.value("axis", 0),
                             decode_floats(entry.value("scale", ""))};
    }
  } catch (const json::exception& error) {
    fail("metadata entry `{}` is damaged ({}); remove the entry", kProvenanceKey,
         printable(error.what()));
  }
}

void forget_provenance(Model& model) {
  if (model.metadata.erase(kProvenanceKey) == 0) return;
  model.origins.clear();
  model.run = {};
  for_each_node(model.graph, [](Node& node) { node.sources = {node.name}; });
}

}  // namespace onnxq
