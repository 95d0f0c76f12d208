// Provenance in `metadata_props`, so that an output can be compared with the user's float model.
#pragma once

#include "graph/model.h"

namespace onnxq {

constexpr const char* kProvenanceKey = "onnxq.provenance";

/// Stores the sources of nodes, and the origins of tensors, where they are not simply themselves.
void write_provenance(Model& model);

/// Reads back what `write_provenance` stored, if anything.
void read_provenance(Model& model);

/// Makes the model its own source: for a model that is the user's input to a new run.
void forget_provenance(Model& model);

}  // namespace onnxq
