// The backward pass: from gradients at a model's outputs to those of every tensor before them.
#pragma once

#include <random>

#include "compute/device.h"
#include "observe/tape.h"

namespace onnxq {

/// Float32 tensors by name.
using Gradients = NameMap<Tensor>;

/// What a backward pass from some outputs needs on its tape.
struct TapeNeeds {
  NameSet carriers;  ///< The tensors that get a gradient.
  NameSet shapes;    ///< Those, and the other tensors that their nodes read.
  NameSet values;
};

TapeNeeds find_tape_needs(const Model& model, NameSet outputs);

struct BackwardVisitor {
  /// Called once for each tensor that gets a gradient, when that is complete.
  std::function<void(const std::string& tensor, const Tensor& gradient)> tensor;
  /// Called with the gradient of a node's first output, and its own part of its first input's. That
  /// has an undefined type if there is none.
  std::function<void(const Node& node, const Tensor& of_output, const Tensor& of_input)> node;
};

/// An operator without a rule is taken to pass relative noise on unchanged: its inputs get random
/// gradients of the strength that says so. Frees the tape's values as it goes.
void run_backward(const Device& device, const Model& model, const NameSet& carriers, Tape& tape,
                  Gradients gradients, std::mt19937_64& random, const BackwardVisitor& visit);

/// Each element is `size` or its negative, at random.
Tensor random_signs(const Shape& shape, double size, std::mt19937_64& random);

}  // namespace onnxq
