// Storing constants as integer codes.
#pragma once

#include "graph/model.h"
#include "numerics/encoding.h"

namespace onnxq {

struct Parameters {
  std::string scale;
  std::string zero_point;
};

/// Adds `STEM_scale` and `STEM_zero_point`. An int32 zero point is always 0, and is left out.
Parameters add_parameters(Model& model, const std::string& stem, const Encoding& encoding);

/// Stores a constant once per distinct encoding, however many nodes read it. The first two append
/// to `nodes` whatever gives the real values back, and return the name to read those by.
class ConstantWriter {
 public:
  explicit ConstantWriter(Model& model) : model_(model) {}

  /// Forgets the nodes added so far, which the next graph cannot use.
  void start_graph() { readings_.clear(); }

  /// Through DequantizeLinear, which is what integer kernels fuse with.
  std::string dequantized(const std::string& name, const Encoding& encoding,
                          std::vector<Node>& nodes);

  /// Through Cast and Mul, which a runtime folds as it loads. For zero points of 0.
  std::string restored_at_load(const std::string& name, const Encoding& encoding,
                               std::vector<Node>& nodes);

  /// Appends what stands for `gather`: it looks up a row's codes and its scale, and multiplies
  /// them.
  void gather_rows(Node gather, const Encoding& encoding, std::vector<Node>& nodes);

 private:
  struct Stored {
    std::string codes;
    Parameters parameters;
  };
  const Stored& store(const std::string& name, const Encoding& encoding);
  /// The scales, shaped to broadcast against the constant.
  std::string add_steps(const std::string& name, const Encoding& encoding);
  std::string cast_to_float(const std::string& codes, const std::string& stem,
                            std::vector<Node>& nodes);

  Model& model_;
  NameMap<Stored> stored_;  // By the constant's name and the bytes of its encoding.
  std::map<std::pair<std::string, bool>, std::string> readings_;
};

}  // namespace onnxq
