// Some models keep a table or a weight in bfloat16, pick from it, and cast the result to float32.
// Cast first, it is an ordinary float constant, which can be stored in 8 bits.
#include <ranges>

#include "core/derived.h"
#include "graph/flow.h"
#include "graph/index.h"
#include "graph/schema.h"
#include "prepare/rewrites.h"

namespace onnxq {

void widen_stored_weights(Model& model) {
  const Index index(model.graph);
  NameSet only_cast;  // Their values are used for nothing but a Cast to float32.
  const auto is_only_cast = [&](const std::string& name) {
    return !index.is_output(name) &&
           std::ranges::all_of(index.consumers(name), [&](const Node* reader) {
             if (reader->is("Cast"))
               return reader->attribute<int64_t>("to", 0) ==
                      static_cast<int64_t>(DataType::float32);
             const auto goes_on = [&](const std::string& output) {
               return only_cast.contains(output);
             };
             return selects_values(*reader) && std::ranges::all_of(reader->outputs, goes_on);
           });
  };
  for (const Node* node : std::views::reverse(index.nodes())) {
    for (const std::string& name : node->outputs) {
      if (model.type_of(name).element == DataType::bfloat16 && is_only_cast(name))
        only_cast.insert(name);
    }
  }
  bool changed = false;
  for (auto& [name, tensor] : model.constants) {
    if (tensor.type != DataType::bfloat16 || !is_only_cast(name)) continue;
    tensor = derived({tensor});
    changed = true;
  }
  if (changed) infer_types(model);
}

}  // namespace onnxq
