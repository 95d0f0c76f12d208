// Labelled boxes, as YOLO and COCO keep them.
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "data/folder.h"
#include "data/reader.h"
#include "data/text_file.h"
#include "labels/label.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

LabelledBox parse_yolo_line(const TextLine& line, bool has_key_points) {
  std::vector<double> numbers;
  const std::string text(trimmed(line.text));
  for (const absl::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    if (!absl::SimpleAtod(word, &numbers.emplace_back()) || !std::isfinite(numbers.back())) {
      fail("{}: {} is not a number; write `CLASS X Y WIDTH HEIGHT`, with decimal points",
           line.place, quote(std::string(word)));
    }
  }
  if (has_key_points && numbers.size() > 5) numbers.resize(5);
  if (numbers.size() < 5 || numbers.size() % 2 == 0) {
    fail("{}: it has {}; write `CLASS X Y WIDTH HEIGHT`, or a class and a polygon's corners",
         line.place, count_of(numbers.size(), "number"));
  }
  if (numbers[0] < 0 || numbers[0] > 1e9 || numbers[0] != std::round(numbers[0]))
    fail("{}: the class is {}; it must be a whole number from 0", line.place, numbers[0]);
  // Labelling tools round, and let a box stick out a little.
  if (const auto [least, most] = std::ranges::minmax(std::span(numbers).subspan(1));
      least < -0.01 || most > 1.01) {
    fail("{}: it has the coordinate {}; divide by the image's width and height, to get 0 to 1",
         line.place, least < -0.01 ? least : most);
  }
  LabelledBox box{.corners = {1, 1, 0, 0}, .kind = std::llround(numbers[0])};
  if (numbers.size() == 5) {
    box.corners = {numbers[1] - numbers[3] / 2, numbers[2] - numbers[4] / 2,
                   numbers[1] + numbers[3] / 2, numbers[2] + numbers[4] / 2};
    return box;
  }
  for (size_t i = 1; i < numbers.size(); ++i) {
    const size_t axis = (i - 1) % 2;
    box.corners[axis] = std::min(box.corners[axis], numbers[i]);
    box.corners[axis + 2] = std::max(box.corners[axis + 2], numbers[i]);
  }
  return box;
}

/// `work(entry, place)` for each entry of a list, whose place goes in front of any error.
void for_each_entry(const nlohmann::json& document, const char* list, const fs::path& file,
                    const auto& work) {
  if (!document.is_object() || !document.contains(list) || !document[list].is_array()) {
    fail("{} has no list `{}`; give a COCO file, with `images`, `annotations` and `categories`",
         quote_path(file), list);
  }
  size_t number = 0;
  for (const nlohmann::json& entry : document[list]) {
    const std::string place = fmt::format("{}, entry {} of `{}`", quote_path(file), ++number, list);
    try {
      blaming(place, [&] { work(entry, place); });
    } catch (const nlohmann::json::exception& error) {
      fail("{}: {}; write it as COCO does", place, printable(error.what()));
    }
  }
}

nlohmann::json parse_coco(const fs::path& file) {
  const std::string text = blaming(quote_path(file), [&] { return read_text(file); });
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    fail("{} is not valid JSON: {}; mend it there", quote_path(file), printable(error.what()));
  }
}

}  // namespace

LabelSet read_yolo_folder(const fs::path& folder, bool has_key_points) {
  LabelSet set{.unlisted_are_empty = true};
  for (const fs::path& file : list_tree(folder)) {
    if (lowercase(file.extension().string()) != ".txt" || is_paperwork_name(file)) continue;
    Label& label = set.labels.emplace_back(
        file.lexically_relative(folder).replace_extension().string(), quote_path(file));
    for (const TextLine& line : read_lines(file)) {
      if (!trimmed(line.text).empty()) label.boxes.push_back(parse_yolo_line(line, has_key_points));
    }
  }
  return set;
}

LabelSet read_coco(const fs::path& file) {
  using Entry = nlohmann::json;
  const Entry document = parse_coco(file);
  std::map<Entry, std::string> categories;
  for_each_entry(document, "categories", file, [&](const Entry& entry, const std::string&) {
    if (!categories.emplace(entry.at("id"), entry.at("name")).second)
      fail("its id is another category's too; give each its own");
  });
  LabelSet set;
  std::map<Entry, int64_t> kinds;
  for (const auto& [id, name] : categories) {
    kinds[id] = std::ssize(set.categories);
    set.categories.push_back(name);
  }
  std::map<Entry, size_t> images;
  std::vector<Point> sizes;
  for_each_entry(document, "images", file, [&](const Entry& entry, const std::string& place) {
    if (!images.emplace(entry.at("id"), set.labels.size()).second)
      fail("its id is another image's too; give each its own");
    set.labels.push_back({entry.at("file_name"), place});
    sizes.push_back({entry.value("width", 0.0), entry.value("height", 0.0)});
  });
  for_each_entry(document, "annotations", file, [&](const Entry& entry, const std::string&) {
    const auto image = images.find(entry.at("image_id"));
    const auto kind = kinds.find(entry.at("category_id"));
    if (image == images.end()) fail("its `image_id` is that of no image; list the image");
    if (kind == kinds.end()) fail("its `category_id` is that of no category; list the category");
    const std::vector<double> box = entry.at("bbox");
    if (box.size() != 4 || box[2] < 0 || box[3] < 0)
      fail("its `bbox` must be the left, the top, the width and the height, in pixels");
    // The images may have been scaled since they were labelled.
    const auto [width, height] = sizes[image->second];
    const bool has_size = width > 0 && height > 0;
    const double x = has_size ? width : 1;
    const double y = has_size ? height : 1;
    const Entry crowd = entry.value("iscrowd", Entry(0));
    set.labels[image->second].boxes.push_back(
        {{box[0] / x, box[1] / y, (box[0] + box[2]) / x, (box[1] + box[3]) / y},
         !has_size,
         kind->second,
         crowd == 1 || crowd == true});
  });
  return set;
}

}  // namespace onnxq
