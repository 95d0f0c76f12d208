#include "onnxq/costs.h"

#include <hwy/targets.h>
#include <hwy/timer.h>

#include <ranges>

#include "bundle/file_claims.h"
#include "choose/choose.h"
#include "core/parallel.h"
#include "costs/chains.h"
#include "costs/fit_price.h"
#include "costs/timers.h"
#include "emit/emit.h"
#include "emit/finish.h"
#include "prepare/prepare.h"
#include "request/scheme.h"
#include "target/cost_file.h"

namespace onnxq {
namespace {

bool is_openvino(const Runtime& runtime) {
  return lowercase(runtime.provider).starts_with("openvino");
}

TargetName target_of_this_machine(const Runtime& runtime) {
  if (is_openvino(runtime)) return TargetName::openvino;
  return HWY_ARCH_ARM ? TargetName::ort_arm : TargetName::ort_cpu;
}

TargetName target_to_time(const CostOptions& options, const Runtime& runtime) {
  const TargetName here = target_of_this_machine(runtime);
  const TargetName name = with_same_costs(options.target.value_or(here));
  const Target& target = target_named(name);
  if (target.form != Form::integer || target.coverage == Coverage::everything) {
    fail_usage(
        "--target {} does not choose between integers and float, so costs would not serve it",
        choice_name(name));
  }
  const bool runs_here = runtime.provider.empty() ? name == here : options.target || name == here;
  if (options.timer.empty() && !runs_here) {
    fail_usage(
        "this machine's CPU is not --target {}; run `onnxq costs` on the device, or give "
        "--provider or --timer",
        choice_name(name));
  }
  return name;
}

std::string describe_device(const CostOptions& options, const Runtime& runtime) {
  if (!options.timer.empty()) return "the device of " + options.timer.filename().string();
  std::array<char, 100> brand{};
  const int64_t sets = hwy::SupportedTargets();
  return fmt::format("{} ({}), in ONNX Runtime {}{}",
                     hwy::platform::GetCpuString(brand.data()) ? brand.data() : "this CPU",
                     hwy::TargetName(sets & -sets), runtime.version,
                     runtime.provider.empty() ? "" : " with " + runtime.provider);
}

/// Float comes first. Of the forms that round an input, only calibrated integers serve more than
/// products.
std::vector<Form> forms_to_time(const Runtime& runtime, const Target& target,
                                const ChainSeries& series) {
  std::vector<Form> forms{Form::floating};
  const Node node{.op = std::string(series.op)};
  for (const FormRow& row : std::views::reverse(kForms)) {
    const Kernels* kernel = find_kernel(target, row.form, node);
    if (kernel && runtime.is_at_least(kernel->since) &&
        (row.form == Form::integer || series.work == Work::product))
      forms.push_back(row.form);
  }
  return forms;
}

/// As `--effort plain` would write it, with every layer in `form`.
Model chain_in_form(Job& job, TargetName target, const Model& chain, const Shape& shape,
                    Form form) {
  if (form == Form::floating) return chain;
  const Model prepared = prepare(chain, job.runtime);
  const SchemeOptions options{
      .target = target,
      .weight_type = form == Form::blocks4 ? std::optional(DataType::int4) : std::nullopt};
  const Sample sample{{"x", chain_input(shape)}};
  const Samples samples = make_samples({sample});
  Constraints constraints{resolve_scheme(job, options, {}, form)};
  constraints.ignores_costs = true;
  const Quantization result =
      choose(job, {prepared, chain, is_calibrated(form) ? samples : nullptr},
             std::move(constraints), policy_for(Effort::plain));
  return finish(emit(result.model(), result.plan), Effort::plain);
}

/// For each form, what a repeat took in each run of each pair.
std::vector<std::vector<TimedLoad>> time_series(Job& on_cpu, TargetName target,
                                                const ChainSeries& series,
                                                std::span<const Form> forms, const auto& timer) {
  const std::vector<ChainPair> pairs = series.make(series.work);
  std::vector<Heat> heats;
  for (const ChainPair& pair : pairs) {
    Heat& heat = heats.emplace_back();
    heat.shapes.assign_range(std::views::transform(pair.runs, &ChainRun::shape));
    for (const Form form : forms) {
      for (const Model* chain : {&pair.shorter, &pair.longer})
        heat.models.push_back(chain_in_form(on_cpu, target, *chain, heat.shapes.back(), form));
    }
  }
  const HeatTimes times = timer(heats);
  auto row = times.begin();
  std::vector<std::vector<TimedLoad>> timed(forms.size());
  for (const ChainPair& pair : pairs) {
    for (const ChainRun& run : pair.runs) {
      for (size_t i = 0; i < forms.size(); ++i)
        timed[i].push_back(
            {run.load, ((*row)[(2 * i) + 1] - (*row)[2 * i]) / pair.further_repeats});
      ++row;
    }
  }
  return timed;
}

/// The geometric mean over the sizes, by the prices.
double speedup_of(const Costs& costs, Form form, std::span<const TimedLoad> sizes) {
  double sum = 0;
  for (const TimedLoad& size : sizes) {
    // A runtime may fuse the work into a layer, where it takes no time that could be measured.
    sum += std::log(std::max(costs.time(size.load, Form::floating), 1.0) /
                    std::max(costs.time(size.load, form), 1.0));
  }
  return std::exp(sum / static_cast<double>(sizes.size()));
}

}  // namespace

CostReport measure_costs(const std::filesystem::path& output, const CostOptions& options,
                         const Monitor& monitor) {
  FileClaims claims;
  claims.write("--output", output);
  claims.add_options(options);
  const Runtime timed_on = load_runtime(options.runtime, monitor);
  Job on_cpu({.threads = options.runtime.threads, .runtime = options.runtime.runtime},
             {.poll = monitor.poll});
  CostReport report{output, target_to_time(options, timed_on), describe_device(options, timed_on)};
  PendingFile file(output);
  const auto timer = [&](std::span<const Heat> heats) {
    return options.timer.empty() ? time_here(timed_on, heats)
                                 : time_by_program(options.timer, monitor, heats);
  };

  Costs costs;
  const std::vector<ChainSeries> all = chain_series();
  for (size_t done = 0; done < all.size(); ++done) {
    if (monitor.progress) monitor.progress("timing kernels", done, all.size());
    const ChainSeries& series = all[done];
    const std::vector<Form> forms = forms_to_time(timed_on, target_named(report.target), series);
    const auto timed = time_series(on_cpu, report.target, series, forms, timer);
    for (size_t i = 0; i < forms.size(); ++i) {
      costs.rows.push_back({series.work, forms[i], fit_price(timed[i])});
      if (i == 0 || series.work == Work::conversion) continue;
      report.gains.push_back({std::string(choice_name(series.work)),
                              std::string(choice_name(forms[i])),
                              speedup_of(costs, forms[i], timed[i])});
    }
  }
  if (monitor.progress) monitor.progress("timing kernels", all.size(), all.size());
  file.write(format_cost_file({report.target, report.measured_on, std::move(costs.rows)}));
  file.commit();
  return report;
}

}  // namespace onnxq
