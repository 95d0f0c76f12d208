#include "match/rule.h"
#include "prepare/rewrites.h"

namespace onnxq {

void split_sums(Model& model) {
  using namespace match;
  const auto split = [](Edit& edit) {
    const std::vector<std::string>& terms = edit.match.root.inputs;
    std::string total = terms.front();
    for (size_t i = 1; i + 1 < terms.size(); ++i)
      total = edit.add("Add", {total, terms[i]}, {}, "_partial");
    edit.turn(edit.match.root, "Add", {total, terms.back()});
  };
  apply_rules(model, {{op("Sum", {any(), any()}), {}, split}});
}

}  // namespace onnxq
