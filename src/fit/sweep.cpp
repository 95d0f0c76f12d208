#include "fit/sweep.h"

#include "core/spill.h"
#include "core/text.h"
#include "emit/emit.h"
#include "fit/patches.h"
#include "fit/solve_layer.h"
#include "fit/staged_run.h"
#include "graph/flow.h"
#include "measure/choices.h"
#include "runtime/sample_loop.h"
#include "task/padding.h"

namespace onnxq {
namespace {

/// A layer of the float model whose weight is quantized, and that can have new values alone.
struct Site {
  const Node* node = nullptr;
  Layer layer;
  const Encoding& encoding;  ///< In the plan.
  std::string bias;  ///< The constant that is added to its output and to nothing else, if any.
};

/// An Add on codes has an encoding for its constant, which a new value might not fit.
std::string private_bias(const Model& model, const Index& index, const Plan& plan, const Node& node,
                         const Layer& layer) {
  std::string name = node.input(2);
  if (const Node* add = index.sole_consumer(node.output());
      node.is("MatMul") && add && add->is("Add") && plan.of(*add).constants.empty())
    name = add->input(add->input(0) == node.output() ? 1 : 0);
  const Tensor* bias = model.float_constant(name);
  const bool fits = bias && bias->size() == layer.out_channels &&
                    layout_around(bias->shape, -1).channels == bias->size();
  return fits && index.consumers(name).size() == 1 ? name : "";
}

std::vector<Site> find_sites(const Model& exact, const Index& index, const Plan& plan) {
  const NameMap<std::string> tied = tied_weights(exact);
  std::vector<Site> sites;
  for (const Node* node : index.nodes()) {
    const std::optional<Layer> layer = as_layer(exact, *node);
    const Encoding* encoding = lookup(plan.of(*node).constants, 1);
    // A channel map may read an input whose range was cut on purpose, which is meant to differ.
    if (!layer || !encoding || layer->is_channel_map() || node->is("ConvTranspose") ||
        node->attribute("alpha", 1.0F) != 1)
      continue;
    const bool shares_codes =
        index.consumers(node->input(1)).size() > 1 || tied.contains(node->input(1));
    const bool is_fine_already = encoding->block_size != 0 && bit_width(encoding->codes.type) == 8;
    if (!shares_codes && !is_fine_already)
      sites.push_back({node, *layer, *encoding, private_bias(exact, index, plan, *node, *layer)});
  }
  return sites;
}

/// The quantized model with the sites' weights and biases as float constants, which can change.
/// Ranges that are measured at run time are not simulated.
Model simulation_of(const Draft& draft, const std::vector<Site>& sites) {
  Plan plan = draft.plan;
  plan.layout = {.guards_fusion = false};
  for (const Site& site : sites) {
    NodePlan& decision = plan.nodes.at(site.node->name);
    decision.constants.clear();
    decision.restore = Restore::dequantize;
    if (decision.execution == Execution::dynamic) decision.execution = Execution::floating;
  }
  return emit(draft.model, plan);
}

/// All that solving a layer needs of its input.
struct InputSummary {
  Moments moments;
  std::vector<BlockSolution> solutions;  ///< Empty if no sample reached the layer.
  bool is_quantized = false;             ///< It was seen in the quantized model too.
};

/// Whether one summary serves both, as for the query, key and value of an attention block.
bool read_alike(const Site& a, const Site& b) {
  const auto is_plain_product = [](const Site& site) {
    return !site.node->is("Conv") && site.node->attribute<int64_t>("transA", 0) == 0;
  };
  return is_plain_product(a) && is_plain_product(b) && a.node->input(0) == b.node->input(0) &&
         a.bias.empty() == b.bias.empty();
}

class Sweep {
 public:
  Sweep(const Runtime& runtime, const Model& exact, const SampleSource& samples,
        const FitEffort& effort, Draft& draft)
      : runtime_(runtime),
        exact_(exact),
        samples_(samples),
        effort_(effort),
        draft_(draft),
        multiplier_(runtime) {}

  /// For layers that a staged run cannot stop at, such as those in subgraphs. They are fitted to
  /// their float inputs, all from one pass.
  void fit_apart(const std::vector<Site>& sites) {
    if (sites.empty()) return;
    std::vector<Probe> probes;
    std::vector<Moments> moments;
    for (const Site& site : sites) {
      probes.push_back({site.node->input(0)});
      moments.push_back(make_moments(site.layer, effort_.widest_block, /*may_refit=*/false));
    }
    Model probed = exact_;
    add_probes(probed, probes);
    const Session session(runtime_, probed);
    for_each_sample(runtime_, samples_, "fitting", [&](size_t, const Sample& sample) -> Commit {
      std::vector<std::vector<Tensor>> rows(sites.size());
      session.run(sample, [&](size_t i, std::span<const Tensor> seen) {
        rows[i] = {sample_patches(*sites[i].node, sites[i].layer, seen[0],
                                  rows_per_sample(sites[i]), real_positions(sample, seen[0]))};
      });
      return [&, rows = std::move(rows)] {
        parallel_for(sites.size(), runtime_.threads,
                     [&](size_t i) { add_rows(moments[i], rows[i], rows[i], multiplier_, 1); });
      };
    });
    for (size_t i = 0; i < sites.size(); ++i)
      solve(sites[i], summarize(sites[i], std::move(moments[i]), false));
  }

  void fit_in_order(const std::vector<Site>& sites) {
    if (sites.empty()) return;
    Model simulated = simulation_of(draft_, sites);
    NameMap<std::string> quantized_inputs;
    for (const Node& node : simulated.graph.nodes) quantized_inputs[node.name] = node.input(0);
    // After a discrete choice or random numbers, the two models' positions no longer correspond.
    const NameSet unrelated =
        tensors_downstream(exact_, find_choices(exact_).after_choices,
                           [](const Node& node) { return node.op.starts_with("Random"); });
    StagedRun exact(runtime_, exact_, samples_);
    std::optional<StagedRun> quantized(std::in_place, runtime_, simulated, samples_);
    InputSummary input;
    for (size_t done = 0; done < sites.size(); ++done) {
      if (runtime_.monitor.progress) runtime_.monitor.progress("fitting", done, sites.size());
      const Site& site = sites[done];
      const std::string& coded_input = quantized_inputs.at(site.node->name);
      if (done == 0 || !read_alike(site, sites[done - 1]) ||
          coded_input != quantized_inputs.at(sites[done - 1].node->name)) {
        const bool corresponds = quantized && !unrelated.contains(site.node->input(0));
        input = observe(site, exact, corresponds ? &*quantized : nullptr, coded_input);
      }
      solve(site, input);
      // A language model has too few tokens for a refit, and nothing else needs its quantized
      // inputs.
      if (site.encoding.block_size != 0 &&
          !suffices_to_refit(input.moments.rows(), site.layer.in_channels))
        quantized.reset();
      for (const std::string& name : {site.node->input(1), site.bias}) {
        if (simulated.constant(name)) simulated.constants[name] = *draft_.model.constant(name);
      }
    }
    if (runtime_.monitor.progress) runtime_.monitor.progress("fitting", sites.size(), sites.size());
  }

 private:
  InputSummary summarize(const Site& site, Moments moments, bool is_quantized) const {
    InputSummary input{std::move(moments), {}, is_quantized};
    if (!input.moments.samples.empty())
      input.solutions = solve_inputs(input.moments, !site.bias.empty(), runtime_.threads);
    return input;
  }

  /// Without a `quantized` run, in which the site reads `coded_input`, the float input stands in.
  InputSummary observe(const Site& site, StagedRun& exact, StagedRun* quantized,
                       const std::string& coded_input) const {
    exact.advance_to(site.node->input(0));
    if (quantized) quantized->advance_to(coded_input);
    std::vector<Tensor> exact_rows(samples_.size());
    std::vector<Tensor> quantized_rows(samples_.size());
    parallel_for(samples_.size(), runtime_.threads, [&](size_t i) {
      const Tensor wanted = exact.value(site.node->input(0), i);
      const Tensor got = quantized ? quantized->value(coded_input, i) : wanted;
      const std::vector<bool> real =
          site.layer.channel_axis < 0 ? real_positions(masks_[i], wanted) : std::vector<bool>();
      const auto rows_of = [&](const Tensor& tensor) {
        return sample_patches(*site.node, site.layer, tensor, rows_per_sample(site), real);
      };
      exact_rows[i] = rows_of(wanted);
      quantized_rows[i] = quantized && got.shape == wanted.shape ? rows_of(got) : exact_rows[i];
    });
    Moments moments = make_moments(site.layer, effort_.widest_block, quantized != nullptr);
    add_rows(moments, quantized_rows, exact_rows, multiplier_, runtime_.threads);
    if (quantized && site.node->is("Conv") && !site.bias.empty())
      keep_rows(moments, quantized_rows, exact_rows);
    return summarize(site, std::move(moments), quantized != nullptr);
  }

  /// Each sample's inputs that may tell which positions are padding.
  std::vector<Sample> load_masks() const {
    std::vector<Sample> masks(samples_.size());
    if (std::ranges::none_of(exact_.graph.inputs, [](const Port& port) {
          return lowercase(port.name).contains("mask");
        }))
      return masks;
    for (size_t i = 0; i < masks.size(); ++i) {
      masks[i] = samples_.load(i);
      std::erase_if(masks[i], [](const NamedTensor& input) { return input.tensor.rank() != 2; });
    }
    return masks;
  }

  /// Few inputs need few rows, and many inputs must not fill the memory.
  size_t rows_per_sample(const Site& site) const {
    constexpr size_t kRowsPerInput = 32;
    constexpr size_t kFewestRows = 1024;
    constexpr size_t kMostValues = 5'000'000;
    const size_t inputs = site.layer.weight.size() / site.layer.out_channels;
    const size_t wanted = std::clamp(kRowsPerInput * std::min(inputs, effort_.widest_block),
                                     kFewestRows, effort_.rows);
    const size_t rows =
        std::min(wanted, std::max(kFewestRows, kMostValues / (inputs * site.layer.groups)));
    return (rows + samples_.size() - 1) / samples_.size();
  }

  void solve(const Site& site, const InputSummary& input) {
    Tensor& weight = draft_.model.constants.at(site.node->input(1));
    if (input.solutions.empty()) {
      weight = dequantize(quantize(weight, site.encoding), site.encoding);
      return;
    }
    FittedLayer fitted = solve_layer(site.layer, site.encoding, input.moments, input.solutions,
                                     !site.bias.empty(), multiplier_, runtime_.threads);
    weight = stowed(std::move(fitted.weight));
    draft_.plan.nodes.at(site.node->name).constants.at(1) = std::move(fitted.encoding);
    if (site.bias.empty()) return;
    // Only a shift from the quantized input takes in what the plan added for a rounded zero point.
    const Tensor bias = *(input.is_quantized ? exact_ : draft_.model).constant(site.bias);
    std::ranges::transform(fitted.shift, bias.values<float>(), fitted.shift.begin(), std::plus());
    draft_.model.constants[site.bias] = make_tensor(bias.shape, std::move(fitted.shift));
  }

  const Runtime& runtime_;
  const Model& exact_;
  const SampleSource& samples_;
  const FitEffort& effort_;
  Draft& draft_;
  Multiplier multiplier_;
  std::vector<Sample> masks_ = load_masks();
};

}  // namespace

void fit_layers(const Runtime& runtime, const Model& exact, const SampleSource& samples,
                const FitEffort& effort, Draft& draft) {
  const Index index(exact.graph);
  const bool has_stages = can_run_in_stages(exact);
  std::vector<Site> in_order;
  std::vector<Site> apart;
  for (Site& site : find_sites(exact, index, draft.plan))
    (has_stages && index.graph_of(*site.node) == &exact.graph ? in_order : apart)
        .push_back(std::move(site));
  Sweep sweep(runtime, exact, samples, effort, draft);
  sweep.fit_apart(apart);
  sweep.fit_in_order(in_order);
}

}  // namespace onnxq
