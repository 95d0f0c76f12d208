#include <algorithm>
#include <map>

#include "core/text.h"
#include "onnxq/inspect.h"
#include "report/text.h"

namespace onnxq {
namespace {

std::string tensor_lines(std::string_view label, const std::vector<TensorSummary>& tensors) {
  std::string text;
  for (const TensorSummary& tensor : tensors) {
    text += labelled(label, fmt::format("{} {} {}{}", quote(tensor.name), tensor.type, tensor.shape,
                                        tensor.bytes > 0 ? ", " + format_bytes(tensor.bytes) : ""));
  }
  return text;
}

double percent_of_time(const InspectReport& report, double ms) {
  return report.total_ms > 0 ? 100 * ms / *report.total_ms : 0;
}

std::string kernel_table(const InspectReport& report) {
  std::string text = fmt::format("\nKernels in ONNX Runtime {}\n  {:<28} {:<10} {:>5}{}\n",
                                 printable(report.runtime_version), "operator", "kind", "count",
                                 report.total_ms ? "        ms  share" : "");
  std::map<KernelKind, double> by_kind;
  for (const KernelShare& share : report.kernels) {
    text += fmt::format("  {:<28} {:<10} {:>5}", printable(share.op), choice_name(share.kind),
                        share.count);
    if (share.ms)
      text += fmt::format(" {:>9.3f} {:>5.1f}%", *share.ms, percent_of_time(report, *share.ms));
    text += "\n";
    by_kind[share.kind] += percent_of_time(report, share.ms.value_or(0));
  }
  if (!report.total_ms) return text;
  return text + fmt::format(
                    "  {} on one thread: {:.0f}% in integers, {:.0f}% in float, {:.0f}% in "
                    "conversions\n",
                    format_milliseconds(*report.total_ms), by_kind[KernelKind::integer],
                    by_kind[KernelKind::floating], by_kind[KernelKind::conversion]);
}

std::string fallback_list(const InspectReport& report) {
  struct Group {
    std::string op;
    std::string reason;
    std::vector<std::string> nodes;
    double ms = 0;
  };
  std::vector<Group> groups;
  for (const Fallback& fallback : report.fallbacks) {
    auto group = std::ranges::find_if(groups, [&](const Group& known) {
      return known.op == fallback.op && known.reason == fallback.reason;
    });
    if (group == groups.end()) group = groups.insert(group, {fallback.op, fallback.reason});
    group->nodes.push_back(fallback.node);
    group->ms += fallback.ms.value_or(0);
  }
  std::ranges::stable_sort(groups, std::greater(), &Group::ms);
  std::string text = groups.empty() ? "\nNo layer fell back to float.\n" : "\nIn float, and why\n";
  for (const Group& group : groups) {
    text += fmt::format(
        "  {} {}{}: {}\n    {}\n", group.nodes.size(), printable(group.op),
        report.total_ms ? fmt::format(" ({:.1f}% of the time)", percent_of_time(report, group.ms))
                        : "",
        group.reason, quote_list(group.nodes, 3));
  }
  return text;
}

std::string violation_list(const InspectReport& report) {
  if (!report.target) return "";
  const std::string_view target = choice_name(*report.target);
  if (report.violations.empty()) return fmt::format("\nIt breaks no rule of {}.\n", target);
  std::string text =
      fmt::format("\nIt breaks {} of {}\n", count_of(report.violations.size(), "rule"), target);
  for (const Violation& violation : report.violations)
    text += fmt::format("  {}\n    {}\n", violation.rule, quote_list(violation.names));
  return text;
}

}  // namespace

std::string to_text(const InspectReport& report) {
  std::string text = fmt::format("{}: {}, {} model, opset {}, {}\n",
                                 printable(report.model.string()), format_bytes(report.bytes),
                                 report.form, report.opset, count_of(report.nodes, "node"));
  text += tensor_lines("input", report.inputs) + tensor_lines("output", report.outputs);
  for (const StorageShare& share : report.storage) {
    text += labelled("constants", fmt::format("{} in {}", format_bytes(share.bytes),
                                              count_of(share.tensors, share.type + " tensor")));
  }
  text += tensor_lines("largest", report.largest);
  if (!report.kernels.empty())
    text += kernel_table(report) + (report.form == "float" ? "" : fallback_list(report));
  return text + violation_list(report);
}

}  // namespace onnxq
