#include "report/verdict.h"

#include <cmath>

#include "core/text.h"
#include "task/task.h"

namespace onnxq {
namespace {

enum class Level { poor, fair, good };

Level level_by_sqnr(double sqnr_db) {
  return sqnr_db >= 30 ? Level::good : sqnr_db >= 20 ? Level::fair : Level::poor;
}

Level level_by_task(const TaskScore& task, std::optional<double> sqnr_db) {
  const TaskRow& row = task_row(task.name);
  // The task may not read every output, and one with as much noise as this is lost. Not so a
  // waveform: a vocoder's phase drifts at the least change, which SQNR counts and nobody hears.
  constexpr double kRuinedDb = 6;
  if (task.name != TaskName::audio && sqnr_db.value_or(kRuinedDb) < kRuinedDb) return Level::poor;
  const bool is_far_off = row.is_worse(task.score, row.far_off);
  const Level level = is_far_off                            ? Level::poor
                      : row.is_worse(task.score, row.close) ? Level::fair
                                                            : Level::good;
  if (task.is_decisive) return level;
  // On few samples, a verdict of good or poor needs the SQNR to agree.
  return sqnr_db && level_by_sqnr(*sqnr_db) == level ? level : Level::fair;
}

std::optional<double> worst_exact_agreement(const std::vector<OutputError>& outputs) {
  std::optional<double> worst;
  for (const OutputError& output : outputs) {
    if (output.exact_agreement) worst = std::min(worst.value_or(1), *output.exact_agreement);
  }
  return worst;
}

}  // namespace

std::string describe(const TaskScore& task) {
  const int decimals =
      std::clamp(static_cast<int>(std::ceil(-std::log10(task.uncertainty + 1e-9))), 2, 4);
  std::string text = fmt::format("{0} {1:.{3}f} ± {2:.{3}f}", task_row(task.name).label, task.score,
                                 task.uncertainty, decimals);
  if (task.top1_agreement) text += fmt::format(", top-1 agreement {:.3f}", *task.top1_agreement);
  return fmt::format("{} on {}{}", text, count_of(task.samples, "sample"),
                     task.is_decisive ? "" : ", too few to tell");
}

std::string Verdict::sentence() const {
  return fmt::format("The quantized model is {}: {}.", judgement, evidence);
}

Verdict verdict_of(const std::vector<OutputError>& outputs, const std::optional<TaskScore>& task,
                   size_t unchecked_layers) {
  const std::optional<double> sqnr = worst_sqnr_db(outputs);
  const std::optional<double> equal = worst_exact_agreement(outputs);
  if (!sqnr && !equal && !task) {
    return {"unknown", "not checked",
            outputs.empty() ? "the outputs were not compared"
                            : "every output is zero or empty in both models"};
  }
  Level level = Level::good;
  std::string evidence;
  if (task) {
    level = level_by_task(*task, sqnr);
    evidence = describe(*task);
    if (sqnr && (level == Level::poor || !task->is_decisive))
      evidence += fmt::format("; its worst output keeps {:.1f} dB", *sqnr);
  } else if (sqnr) {
    level = level_by_sqnr(*sqnr);
    evidence = fmt::format("its worst output keeps {:.1f} dB", *sqnr);
  } else {
    const TaskRow& labels = task_row(TaskName::classification);
    level = *equal >= labels.close     ? Level::good
            : *equal >= labels.far_off ? Level::fair
                                       : Level::poor;
    evidence = fmt::format("its worst output is {:.1f}% equal", 100 * *equal);
  }
  if (level == Level::poor) return {"poor", "far off the float one", evidence};
  if (unchecked_layers > 0)
    return {
        "unknown", "only partly checked",
        fmt::format("{}, which says nothing of {}", evidence, count_of(unchecked_layers, "layer"))};
  if (level == Level::good) return {"good", "close to the float one", evidence};
  return {"fair", task ? "near the float one" : "near the float one, but check it on your task",
          evidence};
}

}  // namespace onnxq
