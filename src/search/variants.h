// The float models that a plan can start from, each with its ranges.
#pragma once

#include "equalize/channel_ties.h"
#include "search/candidate.h"
#include "search/options.h"

namespace onnxq {

/// The model for 4-bit blocks, with each input of a layer scaled by how large it usually is.
std::shared_ptr<const Variant> scale_for_blocks(const Runtime& runtime, const Model& prepared,
                                                const Samples& samples,
                                                const RefineOptions& options);

/// The model for blocks, with the mean taken out before its last layers. Nothing if none needs it.
std::optional<Model> centre_for_blocks(const Runtime& runtime, const Model& prepared,
                                       const Samples& samples, const RefineOptions& options);

class Variants {
 public:
  /// Rewrites `prepared` for integers, unless the effort is plain, and observes it on `samples`.
  Variants(const Runtime& runtime, const Model& prepared, Samples samples,
           const RefineOptions& options);

  const std::shared_ptr<const Variant>& unscaled() const { return unscaled_; }

  /// Null if no factor promises a gain.
  std::shared_ptr<const Variant> equalize();

  std::shared_ptr<const Variant> with_method(const Variant& variant, Method method) const;

  /// A model with the variant's tensors that keeps the user's function on any input.
  Model exact_model(const Variant& variant) const;

 private:
  Variant calibrate(const Model& model, Method method, const SampleSource& samples,
                    const Statistics& known) const;
  bool may_clip() const;

  const Runtime& runtime_;
  Samples samples_;
  const RefineOptions& options_;
  Model base_;
  std::shared_ptr<const Variant> unscaled_;
  ChannelTies ties_;
  std::vector<float> factors_;
};

}  // namespace onnxq
