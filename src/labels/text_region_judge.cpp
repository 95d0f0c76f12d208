// A text detector's H-mean, as ICDAR 2015 defines it: the F1 of regions that match at an IoU over
// 0.5. Its map of probabilities becomes regions as in DB (Liao et al., 2020).
#include <yaml-cpp/yaml.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "core/text.h"
#include "data/text_file.h"
#include "labels/image_places.h"
#include "labels/polygons.h"
#include "task/infer.h"
#include "task/outputs.h"

namespace onnxq {
namespace {

/// The defaults are PaddleOCR's.
struct RegionRules {
  double pixel_threshold = 0.3;
  double least_score = 0.6;
  double growth = 1.5;
};

RegionRules find_region_rules(const Exam& exam) {
  RegionRules rules;
  for (const auto& file : task_files(exam.model.file, exam.options.samples.images)) {
    if (file.extension() == ".json") continue;
    try {
      const YAML::Node step = YAML::Load(read_text(file))["PostProcess"];
      rules = {step["thresh"].as<double>(rules.pixel_threshold),
               step["box_thresh"].as<double>(rules.least_score),
               step["unclip_ratio"].as<double>(rules.growth)};
    } catch (const YAML::Exception&) {
      continue;  // It has no such step.
    }
  }
  return rules;
}

struct TextRegion {
  Polygon corners;
  bool is_ignored = false;
};

std::vector<TextRegion> parse_regions(const Label& label) {
  std::vector<TextRegion> regions;
  try {
    for (const auto& entry : nlohmann::json::parse(label.text).get<nlohmann::json::array_t>()) {
      regions.push_back({entry.at("points").get<Polygon>(),
                         is_one_of(entry.value("transcription", ""), {"###", "*"})});
      if (regions.back().corners.size() < 3)
        fail("{}: a region needs three `points` or more", label.place);
    }
  } catch (const nlohmann::json::exception& error) {
    fail("{}: {}; a text detector's label is a JSON list of objects with `points`", label.place,
         printable(error.what()));
  }
  return regions;
}

struct ProbabilityMap {
  std::span<const float> values;
  int64_t width = 0;
  int64_t height = 0;
};

/// The pixels that touch `start`, also at corners. They are taken out of `is_text`.
Polygon take_blob(const ProbabilityMap& map, std::vector<bool>& is_text, int64_t start) {
  Polygon pixels;
  is_text[start] = false;
  for (std::vector<int64_t> open{start}; !open.empty();) {
    const int64_t x = open.back() % map.width;
    const int64_t y = open.back() / map.width;
    open.pop_back();
    pixels.push_back({static_cast<double>(x), static_cast<double>(y)});
    for (int64_t row = std::max<int64_t>(y - 1, 0); row < std::min(y + 2, map.height); ++row) {
      for (int64_t column = std::max<int64_t>(x - 1, 0); column < std::min(x + 2, map.width);
           ++column) {
        if (is_text[row * map.width + column]) open.push_back(row * map.width + column);
        is_text[row * map.width + column] = false;
      }
    }
  }
  return pixels;
}

double mean_within(const ProbabilityMap& map, const Rectangle& box) {
  const Polygon corners = box.corners();
  const auto range_of = [&](size_t axis, int64_t size) {
    const auto [least, most] =
        std::ranges::minmax(corners, {}, [&](const Point& p) { return p[axis]; });
    return std::views::iota(std::max<int64_t>(std::llround(least[axis]), 0),
                            std::min<int64_t>(std::llround(most[axis]) + 1, size));
  };
  Share mean;
  for (const int64_t y : range_of(1, map.height)) {
    for (const int64_t x : range_of(0, map.width)) {
      const auto [u, v] = box.turned({static_cast<double>(x), static_cast<double>(y)});
      if (std::min(u - box.least[0], v - box.least[1]) < -0.5 ||
          std::max(u - box.most[0], v - box.most[1]) > 0.5)
        continue;
      mean = {mean.count + map.values[y * map.width + x], mean.total + 1};
    }
  }
  return mean.count / mean.total;
}

/// In the map's pixels.
std::vector<Polygon> find_regions(const ProbabilityMap& map, const RegionRules& rules) {
  constexpr double kShortestSide = 3;
  std::vector<bool> is_text;
  for (const float value : map.values) is_text.push_back(value > rules.pixel_threshold);
  std::vector<Polygon> regions;
  for (int64_t pixel = 0; pixel < std::ssize(is_text); ++pixel) {
    if (!is_text[pixel]) continue;
    const Rectangle box = smallest_rectangle(take_blob(map, is_text, pixel));
    if (std::min(box.side(0), box.side(1)) < kShortestSide ||
        !(mean_within(map, box) >= rules.least_score))
      continue;
    // The model was trained on shrunken regions.
    regions.push_back(
        box.corners(rules.growth * box.side(0) * box.side(1) / (2 * (box.side(0) + box.side(1)))));
  }
  return regions;
}

Share count_matches(std::vector<Polygon> found, const std::vector<TextRegion>& truth) {
  std::erase_if(found, [&](const Polygon& region) {
    return std::ranges::any_of(truth, [&](const TextRegion& other) {
      return other.is_ignored && common_area(other.corners, region) > polygon_area(region) / 2;
    });
  });
  Share share{0, static_cast<double>(found.size())};
  for (const TextRegion& wanted : truth) {
    if (wanted.is_ignored) continue;
    ++share.total;
    const auto match = std::ranges::find_if(found, [&](const Polygon& region) {
      const double common = common_area(wanted.corners, region);
      return common > (polygon_area(wanted.corners) + polygon_area(region) - common) / 2;
    });
    if (match == found.end()) continue;
    share.count += 2;
    found.erase(match);
  }
  return share;
}

}  // namespace

Judge text_region_judge(const Exam& exam) {
  std::vector<std::vector<TextRegion>> truth;
  truth.reserve(exam.set.labels.size());
  for (const Label& label : exam.set.labels) truth.push_back(parse_regions(label));
  const auto mark = [truth, rules = find_region_rules(exam), locate = image_places(exam)](
                        size_t label, const Answers& answers) {
    const Tensor output =
        pick_output(answers, "", "one map of the probability of text", [](const Tensor& tensor) {
          return tensor.rank() == 4 && tensor.shape[0] == 1 && tensor.shape[1] == 1;
        }).actual;
    const ProbabilityMap map{output.values<float>(), output.shape[3], output.shape[2]};
    std::vector<Polygon> found = find_regions(map, rules);
    const ImagePlace place = locate(label);
    for (Point& corner : std::views::join(found)) {
      corner = {place.pixels[0] * place.in_image(0, corner[0] / static_cast<double>(map.width)),
                place.pixels[1] * place.in_image(1, corner[1] / static_cast<double>(map.height))};
    }
    return Marks{{count_matches(std::move(found), truth[label])}};
  };
  return {{{"hmean"}}, mark};
}

}  // namespace onnxq
