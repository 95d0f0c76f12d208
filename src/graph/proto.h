// Conversions between `Model` and ONNX's protobuf messages. Slow to compile: only graph/ uses it.
#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>

#include "core/files.h"
#include "graph/model.h"

namespace onnxq {

/// The external-data files of one model, each mapped once.
struct ExternalFiles {
  std::filesystem::path folder;
  std::map<std::string, MappedFile> mapped;
};

/// Takes the elements out of `proto` rather than copying them.
Tensor take_tensor(onnx::TensorProto& proto, ExternalFiles& files);
ValueType read_type(const onnx::TypeProto& proto);
/// Takes the weights out of `proto`, and establishes what `Model` promises.
Model take_model(onnx::ModelProto& proto, const std::filesystem::path& folder);

/// Where a constant's elements lie outside the message.
struct ExternalPlace {
  std::string file;
  uint64_t offset = 0;
};

/// Says where to put a constant; without a place, its elements go in the message.
using PlaceConstant = std::function<std::optional<ExternalPlace>(const std::string& name,
                                                                 const Tensor&, bool in_subgraph)>;

void write_type(const ValueType& type, onnx::TypeProto& proto);
void write_attribute(const std::string& name, const Attribute& value, onnx::AttributeProto& proto);
/// Each constant goes in the innermost graph that holds all its readers.
onnx::ModelProto write_model(const Model& model, const PlaceConstant& place = {});
/// The model for tools that read no weights: large constants keep only their type and shape.
onnx::ModelProto write_skeleton(const Model& model);

/// Shape inference reads constants such as a Reshape's target, which are never larger than this.
constexpr size_t kInlineConstantBytes = 1024;

}  // namespace onnxq
