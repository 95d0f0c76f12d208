// Top-1 accuracy.
#include <map>

#include "core/text.h"
#include "labels/judge.h"
#include "labels/names.h"
#include "task/predictions.h"

namespace onnxq {

Judge class_judge(const Exam& exam) {
  // Training tools number the class folders in this order.
  std::map<std::string, std::string> places;
  for (const Label& label : exam.set.labels) places.try_emplace(label.text, label.place);
  std::vector<NamedClass> labelled;
  labelled.reserve(places.size());
  for (const auto& [name, place] : places) labelled.push_back({name, place});
  const std::vector<int64_t> numbers =
      number_classes(labelled, find_class_names(exam.model, exam.options),
                     read_classes(exam.first).classes, exam.monitor);
  std::vector<int64_t> truth;
  truth.reserve(exam.set.labels.size());
  for (const Label& label : exam.set.labels) {
    truth.push_back(numbers[std::ranges::lower_bound(labelled, label.text, {}, &NamedClass::name) -
                            labelled.begin()]);
  }
  const auto mark = [truth](size_t label, const Answers& answers) {
    const std::vector<int64_t> got = read_classes(answers).actual;
    if (got.size() != 1) {
      fail(
          "the model gives {} for it, and it has one label; give one image or passage in each "
          "sample",
          count_of(got.size(), "answer"));
    }
    return Marks{.shares = {{got[0] == truth[label] ? 1.0 : 0.0, 1}}};
  };
  return {{{"top1_accuracy"}}, mark};
}

}  // namespace onnxq
