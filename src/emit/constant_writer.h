// Storing constants as integer codes.
#pragma once

#include "plan/plan.h"

namespace onnxq {

/// Text that is the same only for equal encodings.
std::string fingerprint(const Encoding& encoding);

struct Parameters {
  std::string scale;
  std::string zero_point;
};

/// Adds `STEM_scale` and `STEM_zero_point`. An int32 zero point is always 0, and is left out.
/// `shape` is that of the tensor, which only a blocked encoding needs.
Parameters add_parameters(Model& model, const std::string& stem, const Encoding& encoding,
                          const Shape& shape = {});

/// Appends a Q and a DQ of `real`, with names made from `stem`, and returns what the DQ writes.
std::string append_pair(Model& model, const std::string& stem, const std::string& real,
                        const Shape& shape, const Encoding& encoding, std::vector<Node>& nodes);

/// Stores a constant once per distinct encoding, however many nodes read it. The first three append
/// to `nodes` whatever gives the real values back, and return the name to read those by.
class ConstantWriter {
 public:
  ConstantWriter(Model& model, const Plan& plan) : model_(model), plan_(plan) {}

  /// Forgets the nodes added so far, which the next graph cannot use.
  void start_graph() { readings_.clear(); }

  /// Through DequantizeLinear, which is what integer kernels fuse with.
  std::string dequantized(const std::string& name, const Encoding& encoding,
                          std::vector<Node>& nodes);

  /// The constant stays float, and a Q and a DQ round it.
  std::string through_pair(const std::string& name, const Encoding& encoding,
                           std::vector<Node>& nodes);

  /// Through Cast and Mul, which a runtime folds as it loads.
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
  /// A value for each scale, shaped to broadcast against the constant.
  std::string add_broadcast(const std::string& name, std::string_view suffix,
                            const Encoding& encoding, std::vector<float> values);

  Model& model_;
  const Plan& plan_;
  NameMap<Stored> stored_;         // By the constant's name and the bytes of its encoding.
  NameMap<std::string> readings_;  // By the same, and the way of restoring.
};

}  // namespace onnxq
