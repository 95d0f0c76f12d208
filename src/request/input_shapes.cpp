#include "request/input_shapes.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <ranges>
#include <set>

#include "core/text.h"
#include "graph/edit.h"

namespace onnxq {
namespace {

Shape parse_sizes(const std::string& entry, size_t equals) {
  Shape shape;
  for (const std::string_view size :
       absl::StrSplit(std::string_view(entry).substr(equals + 1), 'x')) {
    if (equals == std::string::npos || !absl::SimpleAtoi(size, &shape.emplace_back()) ||
        shape.back() < 0 || !checked_size(shape))
      fail_usage("--input-shape has {}; write NAME=SIZES, such as x=1x3x48x320", quote(entry));
  }
  return shape;
}

}  // namespace

void fix_named_shapes(const std::vector<std::string>& entries, Model& model) {
  std::vector<Port>& inputs = model.graph.inputs;
  for (const std::string& entry : entries) {
    const size_t equals = entry.rfind('=');
    const Shape shape = parse_sizes(entry, equals);
    const auto port = std::ranges::find(inputs, entry.substr(0, equals), &Port::name);
    if (port == inputs.end() || port->type.element == DataType::undefined) {
      fail_usage("--input-shape names {}, and the model's inputs are {}; give one of those",
                 quote(entry.substr(0, equals)),
                 quote_list({std::from_range, inputs | std::views::transform(&Port::name)}));
    }
    const auto allows = [](int64_t declared, int64_t size) {
      return declared < 0 || declared == size;
    };
    if (port->type.shape && !std::ranges::equal(*port->type.shape, shape, allows)) {
      fail_usage(
          "--input-shape gives {} the shape {}, and the model has {}; change only its free sizes",
          quote(port->name), format_shape(shape), format_shape(*port->type.shape));
    }
    if (port->default_value && port->default_value->shape != shape)
      fail_usage("--input-shape does not fit the default of {}, which is {}; drop it",
                 quote(port->name), format_shape(port->default_value->shape));
    set_shape(*port, shape);
  }
}

void fix_shapes_as_seen(const Job& job, const std::vector<Samples>& sets, Model& model) {
  NameMap<std::set<Shape>> seen;
  for (const Port& port : model.graph.inputs) {
    if (port.type.element != DataType::undefined && !port.default_value &&
        !port.type.shape.and_then(checked_size))
      seen[port.name];
  }
  for (const Samples& samples : sets) {
    for (size_t i = 0; samples && !seen.empty() && i < samples->size(); ++i) {
      for (const auto& [name, tensor] : samples->load(i)) {
        if (std::set<Shape>* shapes = lookup(seen, name)) shapes->insert(tensor.shape);
      }
    }
  }
  for (Port& port : model.graph.inputs) {
    const std::set<Shape>* shapes = lookup(seen, port.name);
    if (!shapes || shapes->empty()) continue;
    if (shapes->size() > 1) {
      job.note(fmt::format(
          "the samples give {} several shapes, so it stays free; choose one with --input-shape",
          quote(port.name)));
      continue;
    }
    set_shape(port, *shapes->begin());
    job.note(fmt::format("fixed {} at {}, as in the samples; --input-shape chooses another shape",
                         quote(port.name), format_shape(*shapes->begin())));
  }
}

}  // namespace onnxq
