// Every form that each node of a model may take, with its time, size and noise. Times and sizes are
// shares of the float model's, and noise is as `Sensitivities` has it.
#pragma once

#include "choose/variants.h"

namespace onnxq {

struct Figures {
  double time = 0;
  double size = 0;
  double noise = 0;
};

struct Offer {
  Form asked;  ///< What the planner is told.
  Form form;   ///< What it makes of that, which differs where the target has no kernel.
  Figures figures;
};

struct Item {
  const Node* node = nullptr;
  std::vector<Offer> offers;
  std::vector<size_t> tensors;  ///< Those that it reads or writes as 8-bit codes, if in integers.
  size_t group = 0;             ///< The readers of one weight have the same, and choose together.
  bool has_weights = false;
  bool is_measured = false;  ///< Its noise is, so the planner's guesses need not keep it in float.
  bool follows = false;      ///< The planner gives it the form of the nodes around it.
  std::string obstacle;      ///< Why it cannot have the scheme's form, if it cannot.
};

struct CodedTensor {
  std::string name;
  double conversion = 0;      ///< Paid if it exists both as codes and in another form.
  bool is_converted = false;  ///< It exists in another form whatever is chosen.
  /// The tensor in which its values were rounded. Moving codes, or reading them with another scale,
  /// rounds nothing.
  size_t source = 0;
  double noise = 0;       ///< Paid if its values are rounded here.
  double extra_time = 0;  ///< The same.
};

struct Menu {
  std::shared_ptr<const Variant> variant;
  PlanOptions options;  ///< The scheme, and the user's own forms.
  std::vector<Item> items;
  std::vector<CodedTensor> tensors;
  size_t groups = 0;
  double fixed_time = 0;
  double fixed_size = 1;
};

/// `forms` may be empty, for a menu that leaves the scheme as it is.
Menu make_menu(const Study& study, std::shared_ptr<const Variant> variant, Form main,
               std::span<const Form> forms);

}  // namespace onnxq
