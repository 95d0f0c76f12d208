#include "emit/finish.h"

#include "graph/io.h"
#include "graph/provenance.h"
#include "graph/schema.h"
#include "plan/qdq_nodes.h"
#include "prepare/rewrites.h"

namespace onnxq {

Model finish(Model model, Effort effort) {
  infer_types(model);
  minimize_versions(model, kWorkingOpset);
  write_provenance(model);
  if (effort == Effort::plain) return model;
  for_each_node(model.graph, [](Node& node) {
    if (node.sources.empty() && (is_quantize(node) || is_dequantize(node))) node.name.clear();
  });
  return model;
}

uint64_t size_when_written(const Model& finished) {
  const DetachedModel detached = serialize_detached(finished);
  constexpr uint64_t kRoom = 512;
  uint64_t bytes = detached.proto.size() + kRoom;
  for (const auto& [name, tensor] : detached.constants) bytes += byte_size(tensor);
  return bytes;
}

}  // namespace onnxq
