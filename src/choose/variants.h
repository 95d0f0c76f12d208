// The float models that a plan can start from, each with what was observed in it.
#pragma once

#include "choose/study.h"
#include "equalize/equalize.h"
#include "observe/sensitivities.h"

namespace onnxq {

struct Variant {
  Model model;
  Calibration calibration;
  Method method = Method::minmax;
  std::optional<Sensitivities> sensitivities;
  Replay replay;  ///< What was done to the prepared model, and to the ranges.
  /// If set, makes a model with the same tensors that keeps the user's function on any input, which
  /// this one does only within the calibrated ranges.
  std::function<Model()> exact;
};

/// A model whose activations can be observed, with the session for that.
class Observed {
 public:
  /// Rewrites the model of `start` if `form` is calibrated and the effort allows.
  Observed(const Study& study, Form form, const Variant& start);

  /// With the ranges of a few samples only, which is enough to tell sizes and kernels.
  Variant glance() const;
  /// With the ranges of all the samples, or the saved ones.
  Variant calibrate() const;
  bool serves(Form form, const Variant& start) const {
    return is_calibrated(form) == is_calibrated(form_) && start.replay == start_.replay;
  }

 private:
  const Study& study_;
  Form form_;
  Variant start_;
  Model model_;
  std::optional<Calibrator> calibrator_;
};

/// Measures the sensitivities. Unless the user chose a method, each tensor then gets the range that
/// they show to be better.
Variant with_sensitivities(const Study& study, Variant variant);

/// What could be equalized in a variant. The proposals point into the ties.
struct Equalizer {
  Equalizer(const Study& study, std::shared_ptr<const Variant> unscaled);
  Equalizer(const Equalizer&) = delete;
  Equalizer& operator=(const Equalizer&) = delete;

  /// With the proposals that are left.
  Variant apply(const Study& study, Form form) const;

  std::shared_ptr<const Variant> base;
  ChannelTies ties;
  Statistics plausible;  ///< The base's, with headroom for quiet channels.
  std::vector<FactorProposal> proposals;
};

/// Whether the options name the node or its tensors, which must then not be rescaled.
bool must_stay(const Model& model, const Constraints& constraints, const Node& node);

/// For kernels that scale each row or block of their input, takes the mean out before the last
/// layers where that holds most of their input.
Variant centred(const Study& study, Variant variant, bool scales_rows);

/// The model for the forms that are not calibrated: rotated, if that pays, and centred.
Variant weights_variant(const Study& study, bool scales_rows);

/// That model with each input of a layer scaled by how large it usually is, as 4-bit blocks need.
Variant scaled_by_inputs(const Study& study, const Variant& variant);

}  // namespace onnxq
