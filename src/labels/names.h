// What a model's classes and characters are called, and which of them a label means.
#pragma once

#include "graph/model.h"
#include "onnxq/quantize.h"

namespace onnxq {

struct Names {
  std::vector<std::string> all;  ///< By number. Empty if nothing names them.
  std::string source;            ///< What a message calls the evidence.
};

/// From `--label-names`, else the model's metadata, else the settings beside it.
Names find_class_names(const Model& model, const QuantizeOptions& options);

/// The text for each of a CTC model's `classes`. That of the blank and of other marks is empty.
std::vector<std::string> find_alphabet(const Model& model, const QuantizeOptions& options,
                                       size_t classes, int64_t blank);

/// A class as the labels have it, and the first place that does.
struct NamedClass {
  std::string name;
  std::string place;
};

/// The model's number for each: by its `names`, else as written, else by the order given, if they
/// are as many as the model's `classes`. That may be 0 if it is not known.
std::vector<int64_t> number_classes(const std::vector<NamedClass>& labelled, const Names& names,
                                    size_t classes, const Monitor& monitor);

}  // namespace onnxq
