// The menus that the frontier is drawn from: one for each variant of the float model.
#pragma once

#include <deque>

#include "choose/allocate.h"

namespace onnxq {

/// Those with a form that rounds a layer's input by one range: for the model as it is, and
/// equalized where that pays. None if no such form is left. `observed` is used if it is for that
/// form.
std::deque<Menu> ranged_menus(const Study& study, std::optional<Observed> observed);

/// The safe one, whose error does not depend on ranges. Nothing if the constraints forbid it.
std::optional<Menu> weights_menu(const Study& study);

/// The same forms, with the weights of loud inputs scaled up. Nothing if none can be.
std::optional<Menu> scaled_weights_menu(const Study& study, const Menu& unscaled);

/// Whether there is anything to choose, and so to measure.
bool has_choice(const Constraints& constraints);

/// The form that rounds the most among `forms`.
Form boldest(std::span<const Form> forms);

/// The free forms and the reserve.
std::vector<Form> all_forms(const Constraints& constraints);

}  // namespace onnxq
