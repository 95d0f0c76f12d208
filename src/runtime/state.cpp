#include "runtime/state.h"

#include <algorithm>

#include "data/fit.h"
#include "data/sequence_inputs.h"
#include "data/step_log.h"
#include "runtime/sample_loop.h"
#include "runtime/session.h"

namespace onnxq {
namespace {

size_t find_port(const std::vector<Port>& ports, const std::string& name, std::string_view kind) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) {
    std::vector<std::string> names(ports.size());
    std::ranges::transform(ports, names.begin(), &Port::name);
    fail_usage("--state: {} is not an {} of the model, which has {}; write OUTPUT=INPUT",
               quote(name), kind, quote_list(names, 8));
  }
  return found - ports.begin();
}

/// `sample`, with `state` in place of any tensors of the same names. A mask and positions that it
/// lacks depend on the state, so they are filled in here.
Sample with_state(Sample sample, const Sample& state, const InputSpecs& inputs) {
  for (const NamedTensor& entry : state) {
    std::erase_if(sample, [&](const NamedTensor& other) { return other.name == entry.name; });
    sample.push_back(entry);
  }
  return fill_inputs(std::move(sample), inputs);
}

class Stepper {
 public:
  Stepper(const Runtime& runtime, const Model& model, const std::vector<StateLink>& links)
      : graph_(model.graph), inputs_(input_specs(model)), links_(links), session_(runtime, model) {}

  Sample next_state(const Sample& sample, const Sample& state) const {
    const std::vector<Tensor> outputs = session_.run(with_state(sample, state, inputs_));
    Sample next;
    for (const auto [output, input] : links_) {
      const Port& port = graph_.inputs[input];
      const Tensor& tensor = outputs[output];
      if (tensor.type != port.type.element || !shape_fits(tensor.shape, *port.type.shape)) {
        fail("--state: output {} is {} {}, but input {} takes {} {}; check the pairs",
             quote(graph_.outputs[output].name), type_name(tensor.type), format_shape(tensor.shape),
             quote(port.name), type_name(port.type.element), format_shape(*port.type.shape));
      }
      next.push_back({port.name, tensor});
    }
    return next;
  }

  /// A free axis is either the batch or the length of a cache, which starts empty. A trial run
  /// tells which: a cache grows, or else contradicts a mask that says it is empty.
  Sample first_state(const Sample& sample) const {
    const bool has_batch = !sample.empty() && sample[0].tensor.rank() > 1;
    const int64_t batch = has_batch ? sample[0].tensor.shape[0] : 1;
    try {
      const Sample grown = next_state(sample, zeros([&](size_t, size_t) { return batch; }));
      return zeros([&](size_t link, size_t axis) {
        return grown[link].tensor.shape[axis] > batch ? 0 : batch;
      });
    } catch (const InferenceError&) {
      return zeros([&](size_t, size_t axis) { return axis == 0 ? batch : 0; });
    }
  }

 private:
  Sample zeros(const std::function<int64_t(size_t link, size_t axis)>& free_size) const {
    Sample state;
    for (const StateLink& link : links_) {
      const Port& port = graph_.inputs[link.input];
      Shape shape = *port.type.shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] < 0) shape[axis] = free_size(state.size(), axis);
      }
      check_tensor_size(port.type.element, shape);
      const TensorBuffer buffer = allocate_tensor(port.type.element, shape);
      std::ranges::fill(buffer.bytes, std::byte{0});
      state.push_back({port.name, buffer.tensor});
    }
    return state;
  }

  const Graph& graph_;
  InputSpecs inputs_;
  const std::vector<StateLink>& links_;
  Session session_;
};

}  // namespace

std::vector<StateLink> parse_state_links(const std::vector<std::string>& entries,
                                         const Model& model) {
  std::vector<StateLink> links;
  for (const std::string& entry : entries) {
    const size_t equals = entry.find('=');
    if (equals == std::string::npos) fail_usage("--state: {} is not OUTPUT=INPUT", quote(entry));
    const StateLink link{find_port(model.graph.outputs, entry.substr(0, equals), "output"),
                         find_port(model.graph.inputs, entry.substr(equals + 1), "input")};
    const Port& input = model.graph.inputs[link.input];
    if (std::ranges::count(links, link.input, &StateLink::input) > 0) {
      fail_usage("--state: input {} is fed twice; pair it with one output", quote(input.name));
    }
    if (!input.type.shape || !is_numeric(input.type.element)) {
      fail(
          "--state: input {} has no numeric type and shape to make zeros from; declare them in "
          "the model, or save the state with each sample",
          quote(input.name));
    }
    links.push_back(link);
  }
  return links;
}

Samples record_state(const Runtime& runtime, const Model& model, const Samples& samples,
                     const std::vector<StateLink>& links) {
  if (links.empty()) return samples;
  const Stepper stepper(runtime, model, links);
  Runtime in_order = runtime;
  in_order.threads = 1;
  Sample state = stepper.first_state(samples->load(0));
  const Reader log = log_steps([&](const StepRecorder& record) {
    for_each_sample(in_order, *samples, "carrying state", [&](size_t, const Sample& sample) {
      record(state);
      state = stepper.next_state(sample, state);
      return Commit{};
    });
  });
  return as_samples({samples->size(),
                     [samples, log, inputs = input_specs(model)](size_t index) {
                       return with_state(samples->load(index), log.load(index), inputs);
                     },
                     [samples](size_t index) { return samples->describe(index); }});
}

}  // namespace onnxq
