#include "choose/menu.h"

#include <ranges>
#include <set>

#include "core/parallel.h"
#include "graph/index.h"
#include "plan/operators.h"

namespace onnxq {
namespace {

/// The tensors that a node reads or writes as codes.
std::vector<std::string> coded_tensors(const Plan& plan, const Node& node) {
  const NodePlan& decision = plan.of(node);
  std::vector<std::string> tensors;
  if (decision.writes_codes) tensors = node.outputs;
  for (const size_t slot : decision.coded_inputs) tensors.push_back(node.input(slot));
  std::erase_if(tensors, [&](const std::string& name) { return !plan.activations.contains(name); });
  return tensors;
}

/// Finds out what each form means for each node by planning the whole model in that form.
class MenuMaker {
 public:
  MenuMaker(const Study& study, Menu& menu)
      : study_(study),
        menu_(menu),
        model_(menu.variant->model),
        index_(model_.graph),
        sensitivities_(menu.variant->sensitivities),
        workload_(estimate_workload(model_, study.sizes, study.costs)) {}

  void fill(std::span<const Form> forms) {
    list_items();
    std::vector<std::vector<std::optional<Offer>>> offers(forms.size());
    parallel_for(forms.size(), study_.runtime.threads,
                 [&](size_t i) { offers[i] = try_form(forms[i]); });
    const bool has_wide = std::ranges::contains(forms, Form::wide);
    for (size_t at = 0; at < menu_.items.size(); ++at) {
      Item& item = menu_.items[at];
      for (const auto& of_form : offers) {
        if (of_form[at]) item.offers.push_back(*of_form[at]);
      }
      // Any operator can run in float, unless the whole model is to stay on codes.
      if (!item.has_weights && !item.offers.empty() && !has_wide)
        item.offers.push_back(
            {Form::integer, Form::floating, {time_of(*item.node, Form::floating)}});
      if (item.offers.empty()) menu_.fixed_time += time_of(*item.node, study_.costs.reference);
    }
    std::erase_if(menu_.items, [](const Item& item) { return item.offers.empty(); });
  }

 private:
  double time_of(const Node& node, Form form) const {
    return workload_.time(node, form) / study_.float_time;
  }

  Plan plan_in(const Scheme& scheme,
               const std::function<std::optional<Form>(const Item&)>& form) const {
    PlanOptions options{scheme, menu_.options.departures, menu_.options.assigned};
    for (const Item& item : menu_.items) {
      if (const std::optional<Form> chosen = form(item))
        options.assigned.try_emplace(item.node->name, *chosen);
    }
    return make_plan(model_, menu_.variant->calibration, options);
  }

  /// Whatever has a weight that could be stored as codes has a choice to make about it.
  void list_items() {
    for (const Node* node : index_.nodes()) {
      const std::optional<Layer> layer = as_layer(model_, *node);
      const Role role = behavior_of(model_, *node).role;
      const bool maps_channels = layer && layer->is_channel_map();
      const bool is_seen = !sensitivities_ || sensitivities_->nodes.contains(node->name);
      menu_.items.push_back(
          {.node = node,
           .is_measured = study_.policy.refines && is_seen && has_weights(*node) && !maps_channels,
           // Without costs there is no reason to break a region between its layers.
           .follows = role == Role::arithmetic || maps_channels ? !study_.costs.is_measured
                                                                : !has_weights(*node)});
    }
    stored_ = plan_in(in_form(menu_.options.scheme, Form::stored), [](const Item& item) {
      return item.is_measured ? std::optional(Form::stored) : std::nullopt;
    });
    const NameMap<std::string> tied = tied_weights(model_);
    NameMap<size_t> groups;
    std::set<std::string> weight_names;
    for (Item& item : menu_.items) {
      const auto& weights = stored_.of(*item.node).constants;
      item.has_weights = !weights.empty();
      for (const size_t slot : std::views::keys(weights))
        weight_names.insert(item.node->input(slot));
      item.follows &= !item.has_weights || has_weights(*item.node);
      const std::string& name =
          item.has_weights ? item.node->input(weights.begin()->first) : item.node->name;
      const std::string key =
          item.has_weights ? "weight " + (tied.contains(name) ? tied.at(name) : name) : name;
      item.group = groups.try_emplace(key, groups.size()).first->second;
      readers_.resize(groups.size());
      readers_[item.group] += 1;
    }
    menu_.groups = groups.size();
    for (const std::string& name : weight_names)
      menu_.fixed_size -=
          static_cast<double>(byte_size(*model_.constant(name))) / study_.float_bytes;
    menu_.fixed_size = std::max(menu_.fixed_size, 0.0);
  }

  double weight_noise(const Node& node, size_t slot, const Encoding& encoding, Form form) const {
    const NodeSensitivity* seen =
        sensitivities_ ? lookup(sensitivities_->nodes, node.name) : nullptr;
    if (!seen)
      return std::ldexp(kPolicy.unmeasured_noise, 2 * (8 - bit_width(encoding.codes.type)));
    const std::optional<Layer> layer = slot == 1 ? as_layer(model_, node) : std::nullopt;
    if (!layer) return seen->noise(*model_.constant(node.input(slot)), encoding);
    const bool is_fitted = study_.policy.refines && form != Form::blocks8;
    return seen->noise(*layer, encoding, is_fitted) * (is_fitted ? kPolicy.left_by_fitting : 1);
  }

  double input_noise(const Node& node, Form form) const {
    const NodeSensitivity* seen =
        sensitivities_ ? lookup(sensitivities_->nodes, node.name) : nullptr;
    const Rounding rounding = row_of(form).input;
    if (form == Form::half) {
      // Its input, weight and output each keep 11 bits.
      return std::ldexp(seen ? seen->relative : 1, -22);
    }
    if (rounding == Rounding::by_block) return seen ? seen->input_by_block : 0;
    if (!is_dynamic(form)) return 0;
    if (!seen || !(seen->input_by_run > 0)) return kPolicy.unmeasured_noise;
    return rounding == Rounding::by_row ? seen->input_by_row : seen->input_by_run;
  }

  /// The size that counts is the compiled model's, unless the user limits the file's.
  bool is_stored_in_float16(Form form) const {
    return form == Form::half || (menu_.options.scheme.target.runs_floats_in_float16 &&
                                  !is_calibrated(form) && !study_.constraints.budget.max_bytes);
  }

  Offer offer_of(const Item& item, Form asked, Form form, const NodePlan& decision) const {
    const Node& node = *item.node;
    const bool is_gone =
        decision.execution == Execution::folded || decision.execution == Execution::reread;
    Figures figures{.time = is_gone ? 0 : time_of(node, form), .noise = input_noise(node, form)};
    for (const size_t slot : std::views::keys(stored_.of(node).constants)) {
      const size_t count = model_.constant(node.input(slot))->size();
      const Encoding* encoding = lookup(decision.constants, slot);
      const size_t bytes = is_stored_in_float16(form) ? byte_size(DataType::float16, count)
                           : encoding                 ? byte_size(encoding->codes.type, count) +
                                                            sizeof(float) * encoding->scales.size()
                                                      : byte_size(DataType::float32, count);
      figures.size += static_cast<double>(bytes) / study_.float_bytes / readers_[item.group];
      if (encoding) figures.noise += weight_noise(node, slot, *encoding, form);
    }
    return {asked, form, figures};
  }

  /// Nothing vouches for a lossy form of a layer that no sample reaches.
  bool may_offer(const Node& node, Form form) const {
    const Statistics& seen = menu_.variant->calibration.statistics;
    return form == menu_.options.scheme.form || row_of(form).is_safe() || seen.empty() ||
           index_.graph_of(node) == &model_.graph || seen.contains(node.input(0));
  }

  std::vector<std::optional<Offer>> try_form(Form asked) {
    const Scheme& scheme = menu_.options.scheme;
    const bool is_main = asked == scheme.form;
    std::optional<Plan> trial;
    if (row_of(asked).has_codes() && (asked != Form::stored || scheme.is_calibrated())) {
      trial = plan_in(scheme, [&](const Item& item) {
        const bool is_told = is_main ? item.is_measured : item.has_weights || asked == Form::wide;
        return is_told ? std::optional(asked) : std::nullopt;
      });
    }
    const Plan& plan = trial ? *trial : stored_;
    std::vector<std::optional<Offer>> offers;
    for (Item& item : menu_.items) {
      const Assignment* pinned = lookup(menu_.options.assigned, item.node->name);
      const bool keeps_floats = !row_of(asked).has_codes() && !pinned;
      const NodePlan in_float;
      const NodePlan& decision = keeps_floats ? in_float : plan.of(*item.node);
      Form form = keeps_floats ? asked : form_of(decision);
      if (form == Form::integer && (pinned ? pinned->form : asked) == Form::wide) form = Form::wide;
      if (is_main && form != asked) item.obstacle = decision.reason;
      const bool is_offered = (item.has_weights || is_calibrated(form)) &&
                              may_offer(*item.node, form) && (!pinned || is_main);
      offers.push_back(is_offered ? std::optional(offer_of(item, asked, form, decision))
                                  : std::nullopt);
    }
    if (asked == Form::integer) list_tensors(plan);
    return offers;
  }

  void list_tensors(const Plan& plan) {
    NameSet converted;
    for (const Port& port : model_.graph.inputs) converted.insert(port.name);
    for (const Port& port : model_.graph.outputs) converted.insert(port.name);
    NameMap<size_t> numbers;
    for (Item& item : menu_.items) {
      const Node& node = *item.node;
      const NodePlan& decision = plan.of(node);
      if (decision.execution == Execution::floating && reads_values(node))
        converted.insert_range(node.inputs);
      if (!decision.writes_codes) converted.insert_range(node.outputs);
      for (const std::string& name : coded_tensors(plan, node)) {
        const auto [entry, is_new] = numbers.try_emplace(name, numbers.size());
        item.tensors.push_back(entry->second);
        if (is_new) {
          menu_.tensors.push_back({.name = name,
                                   .conversion = workload_.conversion(name) / study_.float_time,
                                   .source = entry->second,
                                   .noise = rounding_noise(name, plan.activations.at(name))});
        }
      }
      const Role role = behavior_of(model_, node).role;
      const bool keeps_codes =
          decision.execution == Execution::reread || role == Role::movement || role == Role::clamp;
      if (!keeps_codes || !decision.writes_codes || decision.coded_inputs.empty()) continue;
      const size_t* input = lookup(numbers, node.input(decision.coded_inputs.front()));
      for (const std::string& name : node.outputs) {
        if (!input || !numbers.contains(name)) continue;
        CodedTensor& output = menu_.tensors[numbers[name]];
        output.source = menu_.tensors[*input].source;
        output.noise = 0;
      }
    }
    for (CodedTensor& tensor : std::views::reverse(menu_.tensors)) {
      tensor.is_converted = converted.contains(tensor.name);
      // What a fused kernel does not round here, it rounds at its end.
      if (!plan.activations.at(tensor.name).is_fused_away) continue;
      if (const size_t* later = lookup(numbers, index_.consumers(tensor.name).front()->output()))
        tensor.source = menu_.tensors[*later].source;
    }
  }

  double rounding_noise(const std::string& name, const ActivationPlan& activation) const {
    if (!sensitivities_) return 0;
    const TensorSensitivity* seen = lookup(sensitivities_->tensors, activation.owner);
    if (!seen) seen = lookup(sensitivities_->tensors, name);
    return seen ? seen->noise(activation.encoding) : kPolicy.unmeasured_noise;
  }

  const Study& study_;
  Menu& menu_;
  const Model& model_;
  Index index_;
  const std::optional<Sensitivities>& sensitivities_;
  Workload workload_;
  Plan stored_;
  std::vector<double> readers_;  // By group.
};

}  // namespace

Menu make_menu(const Study& study, std::shared_ptr<const Variant> variant, Form main,
               std::span<const Form> forms) {
  Menu menu{std::move(variant),
            {in_form(study.constraints.scheme, main),
             study.policy.refines ? kAllDepartures : Departures()}};
  for_each_node(menu.variant->model.graph, [&](const Node& node) {
    const Form* pinned = lookup(study.constraints.nodes, node.name);
    if (!pinned && has_weights(node)) pinned = lookup(study.constraints.nodes, user_name(node));
    if (pinned) menu.options.assigned[node.name] = {*pinned, std::string(kAssignedByUser)};
  });
  // The main form comes first, so that it wins a tie.
  std::vector<Form> offered{main};
  for (const Form form : forms) {
    if (!std::ranges::contains(offered, form) && (is_calibrated(main) || !is_calibrated(form)))
      offered.push_back(form);
  }
  if (!forms.empty()) MenuMaker(study, menu).fill(offered);
  return menu;
}

}  // namespace onnxq
