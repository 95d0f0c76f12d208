#include "report/program.h"

#include "core/text.h"
#include "onnxq/capture.h"
#include "onnxq/process.h"
#include "report/verdict.h"

namespace onnxq {
namespace {

using TableRows = std::vector<std::vector<std::string>>;

/// The first column is set flush left and the others flush right, but for a remark at the end.
std::string table_of(const TableRows& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line = fmt::format("  {:<{}}", row[0], widths[0]);
    for (size_t i = 1; i < row.size(); ++i)
      line += fmt::format("  {:>{}}", row[i], i < widths.size() ? widths[i] : 0);
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string format_seconds(double seconds) {
  return seconds < 1 ? format_milliseconds(1e3 * seconds) : fmt::format("{:.2f} s", seconds);
}

std::string format_share(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string format_speedup(std::optional<double> speedup) {
  return speedup ? fmt::format("{:.2f}x", *speedup) : "";
}

/// A program spends most of a decoder's time on single tokens.
std::optional<double> measured_speedup(const QuantizeReport& report) {
  if (!report.verification || !report.verification->speed) return std::nullopt;
  return report.verification->decoding_speed.value_or(*report.verification->speed).speedup;
}

/// By Amdahl's law. Nothing unless every model was timed.
std::optional<double> expected_speedup(const std::vector<QuantizeReport>& reports,
                                       double ProgramShare::* share) {
  double time = 1;
  for (const QuantizeReport& report : reports) {
    const std::optional<double> speedup = measured_speedup(report);
    if (!speedup) return std::nullopt;
    time -= (*report.program_share).*share * (1 - 1 / *speedup);
  }
  return 1 / time;
}

bool is_of_program(const std::vector<QuantizeReport>& reports) {
  return !reports.empty() && std::ranges::all_of(reports, [](const QuantizeReport& report) {
    return report.program_share.has_value();
  });
}

/// For a run, since the two may not have had as many.
std::optional<double> speedup_of(const TriedModel& model) {
  const auto& [before, after] = std::pair(model.before, model.after);
  if (before.runs == 0 || after.seconds <= 0) return std::nullopt;
  return before.seconds / static_cast<double>(before.runs) / after.seconds *
         static_cast<double>(after.runs);
}

/// Nothing if the recording was of other work.
std::optional<double> speedup_of(const TryReport& report) {
  const auto ran_alike = [](const TriedModel& model) {
    // Another answer of one model can mean a few runs more or less of the next.
    return model.before.runs == 0 ||
           std::abs(static_cast<double>(model.after.runs) / static_cast<double>(model.before.runs) -
                    1) <= 0.05;
  };
  if (!report.float_ending && !std::ranges::all_of(report.models, ran_alike)) return std::nullopt;
  return report.float_seconds / report.seconds;
}

std::string difference_text(const OutputDifference& difference) {
  if (difference.changed_characters == 0) {
    return difference.characters == 0
               ? "The program printed nothing to compare; have it print its results\n"
               : fmt::format("The output is the same: {}\n", count_of(difference.lines, "line"));
  }
  std::string text =
      fmt::format("The output differs in {}{} of {} ({:.2f}%), and in {} of {}\n",
                  difference.is_lower_bound ? "at least " : "", difference.changed_characters,
                  count_of(difference.characters, "character"),
                  100.0 * static_cast<double>(difference.changed_characters) /
                      static_cast<double>(std::max<size_t>(difference.characters, 1)),
                  difference.changed_lines, count_of(difference.lines, "line"));
  constexpr size_t kLongestLine = 300;
  for (const auto& [line, before, after] : difference.first_changes) {
    text += fmt::format("  line {}\n", line);
    for (const auto& [sign, lines] : {std::pair('-', &before), {'+', &after}}) {
      for (const std::string& each : *lines) {
        text += fmt::format("  {} {}{}\n", sign, printable(each.substr(0, kLongestLine)),
                            each.size() > kLongestLine ? "..." : "");
      }
    }
  }
  return text;
}

}  // namespace

std::string program_text(const std::vector<QuantizeReport>& reports) {
  if (!is_of_program(reports)) return "";
  TableRows rows{{"model", "of its time", "form", "speed"}};
  for (const QuantizeReport& report : reports) {
    rows.push_back({printable(report.output.stem().string()),
                    format_share(report.program_share->of_whole), report.form,
                    format_speedup(measured_speedup(report)),
                    report.verification ? verdict_of(*report.verification).judgement : ""});
  }
  const std::optional<double> whole = expected_speedup(reports, &ProgramShare::of_whole);
  const std::string heading =
      whole ? fmt::format("The program should be {} as fast, and {} without its start-up",
                          format_speedup(whole),
                          format_speedup(expected_speedup(reports, &ProgramShare::of_work)))
            : "What the program gains is unknown, since not every model was timed";
  return fmt::format("\n{}\n{}Check that with `onnxq try {} --compare -- PROGRAM`\n", heading,
                     table_of(rows),
                     printable(shell_word(reports[0].output.parent_path().string())));
}

Json program_json(const std::vector<QuantizeReport>& reports) {
  if (!is_of_program(reports)) return nullptr;
  Json program = Json::object();
  set_if_present(program, "expected_speedup", expected_speedup(reports, &ProgramShare::of_whole));
  set_if_present(program, "expected_working_speedup",
                 expected_speedup(reports, &ProgramShare::of_work));
  return program;
}

std::string to_text(const CaptureReport& report) {
  if (report.models.empty()) return "";
  double whole = 0;
  for (const CapturedModel& model : report.models) whole += model.seconds;
  whole = std::max(whole, report.seconds);
  TableRows rows{{"model", "runs", "time", "of the program", "samples", "size"}};
  for (const CapturedModel& model : report.models) {
    rows.push_back(
        {printable(model.name), std::to_string(model.runs), format_seconds(model.seconds),
         format_share(model.seconds / whole), std::to_string(model.samples),
         format_bytes(model.sample_bytes),
         model.streams < model.samples ? "from " + count_of(model.streams, "stream") : ""});
  }
  const std::string folder = printable(shell_word(report.output.string()));
  return fmt::format("Recorded {} in {}\n{}Next, run `onnxq quantize {} -o DIR`\n",
                     count_of(report.models.size(), "model"), folder, table_of(rows), folder);
}

std::string to_text(const TryReport& report) {
  std::string text;
  if (!report.models.empty()) {
    TableRows rows{{"model", "runs", "float", "quantized", "speed"}};
    for (const TriedModel& model : report.models) {
      const auto& [name, is_swapped, before, after] = model;
      const bool has_other_runs = before.runs != 0 && before.runs != after.runs;
      rows.push_back(
          {printable(name),
           (has_other_runs ? fmt::format("{} -> ", before.runs) : "") + std::to_string(after.runs),
           before.runs == 0 ? "" : format_seconds(before.seconds), format_seconds(after.seconds),
           format_speedup(speedup_of(model)),
           !is_swapped      ? "not replaced"
           : has_other_runs ? "for a run"
                            : ""});
    }
    rows.push_back({"whole program", "", format_seconds(report.float_seconds),
                    format_seconds(report.seconds), format_speedup(speedup_of(report))});
    text = fmt::format(
        "Tried {}{}\n{}",
        count_of(std::ranges::count(report.models, true, &TriedModel::is_swapped),
                 "quantized model"),
        report.float_ending ? "" : "; the float times are the recording's, and --compare runs both",
        table_of(rows));
  }
  if (report.float_ending && (report.ending.code != 0 || report.float_ending->code != 0)) {
    text += fmt::format("The exit code is {} on the float models and {} on the quantized ones\n",
                        report.float_ending->code, report.ending.code);
  }
  return report.difference ? text + difference_text(*report.difference) : text;
}

std::string to_json(const TryReport& report) {
  Json models = Json::array();
  for (const TriedModel& model : report.models) {
    models.push_back({{"name", model.name},
                      {"replaced", model.is_swapped},
                      {"runs", model.after.runs},
                      {"seconds", model.after.seconds},
                      {"float_runs", model.before.runs},
                      {"float_seconds", model.before.seconds}});
    set_if_present(models.back(), "speedup", speedup_of(model));
  }
  Json result{{"report_version", 1},
              {"onnxq_version", version()},
              {"exit_code", report.ending.code},
              {"seconds", report.seconds},
              {"float_seconds", report.float_seconds},
              {"models", models}};
  set_if_present(result, "speedup", speedup_of(report));
  if (report.float_ending) result["float_exit_code"] = report.float_ending->code;
  if (const std::optional<OutputDifference>& difference = report.difference) {
    Json changes = Json::array();
    for (const auto& [line, before, after] : difference->first_changes)
      changes.push_back({{"line", line}, {"float", before}, {"quantized", after}});
    result["output"] = {{"characters", difference->characters},
                        {"changed_characters", difference->changed_characters},
                        {"lines", difference->lines},
                        {"changed_lines", difference->changed_lines},
                        {"is_lower_bound", difference->is_lower_bound},
                        {"first_changes", changes}};
  }
  return dump(result);
}

}  // namespace onnxq
