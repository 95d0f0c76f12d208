// An average is far narrower than what it averages, so it needs a range of its own. Some targets
// give a pool its input's, but none does that to a Conv.
#include "graph/edit.h"
#include "match/rule.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

/// The longest stride that Rockchip's NPUs take in integers. A larger image takes several Convs.
constexpr int64_t kWidestWindow = 7;

int64_t divided_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

bool pools_a_known_image(const Model& model, const Node& node) {
  const ValueType input = model.type_of(node.input(0));
  return input.element == DataType::float32 && input.shape && input.shape->size() == 4 &&
         std::ranges::all_of(std::span(*input.shape).subspan(1), [](int64_t n) { return n > 0; }) &&
         (*input.shape)[2] * (*input.shape)[3] > 1;
}

void convolve_pool(match::Edit& edit) {
  std::string latest = edit["x"];
  const Shape shape = *edit.model.type_of(latest).shape;
  const int64_t channels = shape[1];
  Shape image{shape[2], shape[3]};
  auto divisor_left = static_cast<double>(image[0] * image[1]);
  for (bool is_last = false; !is_last;) {
    Shape kernel(2);
    Shape pads(4);
    for (const size_t axis : {0, 1}) {
      const int64_t windows = divided_up(image[axis], kWidestWindow);
      kernel[axis] = divided_up(image[axis], windows);
      pads[axis + 2] = (windows * kernel[axis]) - image[axis];
      image[axis] = windows;
    }
    is_last = image == Shape{1, 1};
    // The padding adds nothing to a sum, and the last weight makes up for its share of the windows.
    const int64_t taps = kernel[0] * kernel[1];
    const double divisor = is_last ? divisor_left : static_cast<double>(taps);
    divisor_left /= divisor;
    const std::string weight =
        add_constant(edit.model, edit.match.root.name, "_weight",
                     make_tensor({channels, 1, kernel[0], kernel[1]},
                                 std::vector(channels * taps, static_cast<float>(1 / divisor))));
    const match::Attributes attributes{{"group", channels},
                                       {"kernel_shape", kernel},
                                       {"pads", pads},
                                       {"strides", is_last ? Shape{1, 1} : kernel}};
    if (is_last) {
      edit.turn(edit.match.root, "Conv", {latest, weight}, attributes);
    } else {
      latest = edit.add("Conv", {latest, weight}, attributes, "_windows");
    }
  }
}

}  // namespace

void convolve_global_pools(Model& model) {
  using namespace match;
  apply_rules(
      model, {{op("GlobalAveragePool", {any("x")}).where(pools_a_known_image), {}, convolve_pool}});
}

}  // namespace onnxq
