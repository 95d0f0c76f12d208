#include "fit/sweep.h"

#include <ranges>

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

/// A quantized weight, with the layers that read it. They all read it alike.
struct Site {
  std::vector<const Node*> readers;
  Layer layer;
  std::string bias;  ///< The constant that is added to its output and to nothing else, if any.

  const Node& node() const { return *readers.front(); }
  const std::string& weight() const { return node().input(1); }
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

std::vector<Site> find_sites(const Model& model, const Index& index, const Plan& plan) {
  const NameMap<std::string> tied = tied_weights(model);
  std::vector<Site> sites;
  for (const Node* node : index.nodes()) {
    const std::optional<Layer> layer = as_layer(model, *node);
    const Encoding* encoding = lookup(plan.of(*node).constants, 1);
    // A channel map may read an input whose range was cut on purpose, which is meant to differ. A
    // lookup reads a tied weight's codes too, and nothing makes up for its errors. 8-bit blocks are
    // finer than their rounded input already.
    if (!layer || !encoding || layer->is_channel_map() || node->is("ConvTranspose") ||
        tied.contains(node->input(1)) || form_of(plan.of(*node)) == Form::blocks8)
      continue;
    const std::span<const Node* const> readers = index.consumers(node->input(1));
    const auto reads_alike = [&](const Node* reader) {
      const std::optional<Layer> other = as_layer(model, *reader);
      const Encoding* its = lookup(plan.of(*reader).constants, 1);
      return other && its && reader->op == node->op && reader->attribute("alpha", 1.0F) == 1 &&
             other->out_axis == layer->out_axis && other->groups == layer->groups &&
             (its == encoding || *its == *encoding);
    };
    if (readers.front() != node || !std::ranges::all_of(readers, reads_alike)) continue;
    sites.push_back({{readers.begin(), readers.end()},
                     *layer,
                     readers.size() == 1 ? private_bias(model, index, plan, *node, *layer) : ""});
  }
  return sites;
}

/// The quantized model with the sites' weights and biases as float constants, which can change.
/// Ranges that are measured at run time are not simulated.
Model simulation_of(const Model& model, Plan plan, const std::vector<Site>& sites) {
  plan.layout = {.guards_fusion = false};
  for (const Site& site : sites) {
    NodePlan& decision = plan.nodes.at(site.node().name);
    decision.constants.clear();
    decision.restore = Restore::dequantize;
    if (decision.execution == Execution::dynamic) decision.execution = Execution::floating;
  }
  return emit(model, plan);
}

/// Whether one summary serves both, as for the query, key and value of an attention block.
bool share_inputs(const Site& a, const Site& b) {
  const auto is_plain_product = [](const Site& site) {
    return !site.node().is("Conv") && site.node().attribute<int64_t>("transA", 0) == 0;
  };
  return is_plain_product(a) && is_plain_product(b) && a.node().input(0) == b.node().input(0) &&
         a.bias.empty() == b.bias.empty();
}

/// The quantized model's run, which stays in step with the float one's.
struct QuantizedRun {
  QuantizedRun(const Runtime& runtime, const Model& exact, Model simulation,
               const SampleSource& samples)
      : model(std::move(simulation)),
        run(runtime, model, samples),
        unrelated(
            tensors_downstream(exact, find_choices(exact).after_choices,
                               [](const Node& node) { return node.op.starts_with("Random"); })) {
    for (const Node& node : model.graph.nodes) inputs[node.name] = node.input(0);
  }

  Model model;
  StagedRun run;
  /// After a discrete choice or random numbers, the two models' positions no longer correspond.
  NameSet unrelated;
  NameMap<std::string> inputs;  ///< By layer, what it reads here.
};

class Sweep {
 public:
  Sweep(const Runtime& runtime, const Device& device, const Model& model,
        const SampleSource& samples, const FitEffort& effort, Plan& plan)
      : runtime_(runtime),
        device_(device),
        model_(model),
        samples_(samples),
        effort_(effort),
        plan_(plan) {}

  /// For weights at which a staged run cannot stop, such as those in subgraphs or with several
  /// readers. They are fitted to their float inputs, as many at a time as memory allows.
  void fit_apart(std::span<const Site> sites) {
    constexpr size_t kMostMomentBytes = 400'000'000;
    while (!sites.empty()) {
      size_t count = 0;
      for (size_t bytes = 0; count < sites.size() && bytes < kMostMomentBytes; ++count) {
        const size_t inputs = sites[count].layer.weight.size() / sites[count].layer.out_channels;
        bytes += sizeof(double) * inputs * std::min(inputs, effort_.widest_block);
      }
      fit_from_one_pass(sites.first(count));
      sites = sites.subspan(count);
    }
  }

  void fit_in_order(const std::vector<Site>& sites) {
    if (sites.empty()) return;
    // Without calibrated activations, only a refit has a use for the quantized model's.
    const auto is_narrow = [&](const Site& site) {
      return site.layer.weight.size() / site.layer.out_channels <= effort_.widest_block;
    };
    const auto last_narrow = std::ranges::find_if(std::views::reverse(sites), is_narrow);
    const size_t followed =
        plan_.activations.empty() ? last_narrow.base() - sites.begin() : sites.size();
    StagedRun exact(runtime_, model_, samples_);
    std::optional<QuantizedRun> quantized;
    if (followed > 0)
      quantized.emplace(runtime_, model_, simulation_of(model_, plan_, sites), samples_);
    InputSummary input;
    bool is_followed = false;
    for (size_t done = 0; done < sites.size(); ++done) {
      report_progress(done, sites.size());
      const Site& site = sites[done];
      const auto reads_other_codes = [&] {
        return quantized->inputs.at(site.node().name) !=
               quantized->inputs.at(sites[done - 1].node().name);
      };
      if (done == 0 || !share_inputs(site, sites[done - 1]) || (quantized && reads_other_codes())) {
        is_followed = quantized && !quantized->unrelated.contains(site.node().input(0));
        input = {};
        input = observe(site, exact, is_followed ? &*quantized : nullptr);
      }
      solve(site, input, is_followed);
      // A language model has too few tokens for a refit.
      const Encoding& encoding = plan_.of(site.node()).constants.at(1);
      if (done + 1 >= followed || (encoding.block_size != 0 &&
                                   !suffices_to_refit(input.moments.rows(), input.moments.inputs)))
        quantized.reset();
      if (!quantized) continue;
      NameMap<Tensor>& constants = quantized->model.constants;
      constants[site.weight()] =
          stowed(dequantize(plan_.codes_of(model_, site.weight(), encoding), encoding));
      if (const Tensor* bias = lookup(plan_.biases, site.bias)) constants[site.bias] = *bias;
    }
    report_progress(sites.size(), sites.size());
  }

 private:
  /// Patches are summed once there are this many values, which bounds their memory.
  static constexpr Eigen::Index kMostWaitingValues = 16'000'000;

  void report_progress(size_t done, size_t total) const {
    if (runtime_.monitor.progress) runtime_.monitor.progress("fitting", done, total);
  }

  void fit_from_one_pass(std::span<const Site> sites) {
    std::vector<Probe> probes;
    std::vector<std::pair<size_t, const Node*>> owners;
    std::vector<Moments> moments;
    NameMap<size_t> site_of;
    for (const Site& site : sites) {
      for (const Node* reader : site.readers) site_of[reader->name] = moments.size();
      moments.push_back(make_moments(site.layer, effort_.widest_block, /*may_refit=*/false));
    }
    for_each_node(model_.graph, [&](const Node& node) {
      if (!site_of.contains(node.name)) return;
      probes.push_back({node.input(0)});
      owners.emplace_back(site_of[node.name], &node);
    });
    Model probed = model_;
    add_probes(probed, probes);
    const Session session(runtime_, probed);
    std::vector<std::vector<Patches>> waiting(sites.size());
    Eigen::Index waiting_values = 0;
    const auto sum_waiting = [&] {
      parallel_for(sites.size(), runtime_.threads, [&](size_t i) {
        add_rows(moments[i], std::exchange(waiting[i], {}), device_, runtime_.threads);
      });
      waiting_values = 0;
    };
    for_each_sample(
        runtime_, samples_, "fitting", [&](size_t index, const Sample& sample) -> Commit {
          std::vector<Patches> seen(probes.size());  // Of a loop, the last iteration's.
          session.run(sample, [&](size_t probe, std::span<const Tensor> tensors) {
            const Site& site = sites[owners[probe].first];
            seen[probe].exact = sample_patches(*owners[probe].second, site.layer, tensors[0],
                                               choose_patches(site, index, sample, tensors[0]));
          });
          return [&, seen = std::move(seen)]() mutable {
            for (size_t probe = 0; probe < seen.size(); ++probe) {
              waiting_values += seen[probe].exact.size();
              waiting[owners[probe].first].push_back(std::move(seen[probe]));
            }
            if (waiting_values > 2 * kMostWaitingValues) sum_waiting();
          };
        });
    sum_waiting();
    for (size_t i = 0; i < sites.size(); ++i)
      solve(sites[i], summarize(sites[i], std::move(moments[i])), false);
  }

  InputSummary summarize(const Site& site, Moments moments) const {
    InputSummary input =
        solve_inputs(std::move(moments), !site.bias.empty(), device_, runtime_.threads);
    if (std::ranges::any_of(input.solutions, &BlockSolution::has_failed) &&
        runtime_.monitor.warning) {
      runtime_.monitor.warning(fmt::format(
          "the inputs of {} are too large to fit its weights to, so they got their nearest codes; "
          "check how the samples were made",
          describe(site.node())));
    }
    return input;
  }

  /// Without a `quantized` run, the float input stands in.
  InputSummary observe(const Site& site, StagedRun& exact, QuantizedRun* quantized) const {
    const Node& node = site.node();
    exact.advance_to(node.input(0));
    if (quantized) quantized->run.advance_to(quantized->inputs.at(node.name));
    const auto patches_of = [&](size_t i) {
      const Tensor wanted = exact.value(node.input(0), i);
      const PatchChoice choice = choose_patches(site, i, masks_[i], wanted);
      Patches patches{sample_patches(node, site.layer, wanted, choice)};
      const Tensor got =
          quantized ? quantized->run.value(quantized->inputs.at(node.name), i) : Tensor();
      if (quantized && got.shape == wanted.shape)
        patches.quantized = sample_patches(node, site.layer, got, choice);
      return patches;
    };
    Moments moments = make_moments(site.layer, effort_.widest_block, quantized != nullptr);
    std::vector<Patches> waiting;
    Eigen::Index waiting_values = 0;
    parallel_ordered(samples_.size(), runtime_.threads, [&](size_t i) -> Commit {
      return [&, patches = patches_of(i)]() mutable {
        if (waiting_values > kMostWaitingValues) {
          add_rows(moments, std::exchange(waiting, {}), device_, runtime_.threads);
          waiting_values = 0;
        }
        waiting_values += patches.exact.size();
        waiting.push_back(std::move(patches));
      };
    });
    add_rows(moments, waiting, device_, runtime_.threads);
    if (quantized && node.is("Conv") && !site.bias.empty()) keep_rows(moments, waiting);
    return summarize(site, std::move(moments));
  }

  /// Each sample's inputs that may tell which positions are padding.
  std::vector<Sample> load_masks() const {
    std::vector<Sample> masks(samples_.size());
    if (std::ranges::none_of(model_.graph.inputs, [](const Port& port) {
          return lowercase(port.name).contains("mask");
        }))
      return masks;
    for (size_t i = 0; i < masks.size(); ++i) {
      masks[i] = samples_.load(i);
      std::erase_if(masks[i], [](const NamedTensor& input) { return input.tensor.rank() != 2; });
    }
    return masks;
  }

  /// A product gets every token, as far as the effort allows.
  PatchChoice choose_patches(const Site& site, size_t index, const Sample& sample,
                             const Tensor& input) const {
    const bool convolves = site.node().is("Conv");
    const size_t inputs = site.layer.weight.size() / site.layer.out_channels;
    const size_t for_conv = std::max(
        kPolicy.fewest_rows,
        std::min(kPolicy.rows_per_input * std::min(inputs, effort_.widest_block),
                 static_cast<size_t>(kMostWaitingValues) / 3 / (inputs * site.layer.groups)));
    const size_t rows = convolves ? std::min(for_conv, effort_.rows) : effort_.rows;
    return {(rows + samples_.size() - 1) / samples_.size(), index,
            convolves ? std::vector<bool>() : real_positions(sample, input)};
  }

  void solve(const Site& site, const InputSummary& input, bool saw_quantized_input) {
    if (input.solutions.empty()) return;
    Encoding& encoding = plan_.nodes.at(site.node().name).constants.at(1);
    FittedLayer fitted =
        solve_layer(site.layer, encoding, input, !site.bias.empty(), device_, runtime_.threads);
    plan_.codes[site.weight()] = stowed(packed(fitted.codes, encoding.codes.type));
    for (const Node* reader : std::span(site.readers).subspan(1))
      plan_.nodes.at(reader->name).constants.at(1) = encoding;
    if (site.bias.empty()) return;
    // Only a shift from the quantized input takes in what the plan added for a rounded zero point.
    const Tensor* planned = saw_quantized_input ? nullptr : lookup(plan_.biases, site.bias);
    const Tensor bias = planned ? *planned : *model_.constant(site.bias);
    std::ranges::transform(fitted.shift, bias.values<float>(), fitted.shift.begin(), std::plus());
    plan_.biases[site.bias] = make_tensor(bias.shape, std::move(fitted.shift));
  }

  const Runtime& runtime_;
  const Device& device_;
  const Model& model_;
  const SampleSource& samples_;
  const FitEffort& effort_;
  Plan& plan_;
  std::vector<Sample> masks_ = load_masks();
};

}  // namespace

bool can_be_fitted(const Model& model, const Plan& plan) {
  return !find_sites(model, Index(model.graph), plan).empty();
}

void fit_layers(const Runtime& runtime, const Device& device, const Model& model,
                const SampleSource& samples, const FitEffort& effort, Plan& plan) {
  const Index index(model.graph);
  const bool has_stages = can_run_in_stages(model);
  std::vector<Site> in_order;
  std::vector<Site> apart;
  for (Site& site : find_sites(model, index, plan)) {
    const bool is_staged =
        has_stages && site.readers.size() == 1 && index.graph_of(site.node()) == &model.graph;
    (is_staged ? in_order : apart).push_back(std::move(site));
  }
  Sweep sweep(runtime, device, model, samples, effort, plan);
  sweep.fit_apart(apart);
  sweep.fit_in_order(in_order);
}

}  // namespace onnxq
