// Finding a model's attention. Exporters spell it in too many ways to list, so only the flow of
// values is followed, and the settings are then read from the numbers of a run.
#pragma once

#include "fuse/trials.h"
#include "observe/tape.h"

namespace onnxq {

/// Turns pairs of a head's first channels by the token's position times a frequency.
struct Rotary {
  std::vector<float> frequencies;
  float amplitude = 1;
  bool is_interleaved = false;   ///< Pairs are neighbours, and not half the turned width apart.
  bool reads_positions = false;  ///< They are an input. Otherwise they count on from the cache.

  auto operator<=>(const Rotary&) const = default;
};

/// The queries or the new keys, as [batch, heads, tokens, size].
struct RotaryOperand {
  std::string turned;
  /// The rest is empty unless it is computed from a Cos: what is turned, and by what.
  std::string plain;
  std::string factors;
  const Node* cosine = nullptr;
};

struct AttentionSite {
  const Node* core = nullptr;    ///< A Softmax, or ONNX's Attention.
  const Node* scores = nullptr;  ///< The MatMuls before and after a Softmax; else the core again.
  const Node* mix = nullptr;
  const Node* projection = nullptr;  ///< Without a cache: the layer that gives the values.
  const Node* keys = nullptr;        ///< The Concats that extend the cache.
  const Node* values = nullptr;
  const Node* bound = nullptr;  ///< The Tanh that limits the scores, if any.
  const Node* merge = nullptr;  ///< The Transpose that gives [batch, tokens, heads, size].
  RotaryOperand query;
  RotaryOperand key;

  // From a run:
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  float scale = 0;
  float softcap = 0;
  std::optional<int64_t> window;  ///< How many tokens each one sees, itself included.
  std::optional<Rotary> rotary;

  /// What shows which keys a query sees. Empty if it sees all earlier ones.
  const std::string& masked() const { return core->input(core->is("Softmax") ? 0 : 3); }
};

/// The tensors that are computed from the values of the tokens or of the cache.
NameSet find_signals(const Model& model, const InputSpecs& inputs);

/// The one node that goes on with the tensor's values.
const Node* sole_reader(const Index& index, const std::string& name);

/// Those of the main graph that read a cache, or all of a model that has none.
std::vector<AttentionSite> find_attention(const Model& model, const Index& index,
                                          const InputSpecs& inputs, const NameSet& signals);

/// The trial that `read_settings` takes. Its first position is a power of two, so that dividing an
/// angle by it gives the frequency exactly.
constexpr Trial kShortTrial{.length = 3, .past = 4};

/// What a run must record for the next two.
NameSet tensors_to_read(const AttentionSite& site);

/// Throws if the tensors are not shaped as attention's.
void read_settings(const Model& model, const InputSpecs& inputs, const Tape& tape,
                   AttentionSite& site);

/// From the short trial with that offset: whether a rotary embedding is the same far out.
bool keeps_frequencies(const Tape& tape, int64_t position_offset, const AttentionSite& site);

/// From a run on one sequence that is longer than any window.
void read_window(const Tape& tape, AttentionSite& site);

/// The largest count that the masks and positions are computed with, below `context`. A sequence
/// of that length shows whatever they do only to long ones.
int64_t longest_reach(const Model& model, std::span<const AttentionSite> sites,
                      const NameSet& signals, int64_t context);

}  // namespace onnxq
