// What label files hold, whatever their format, and the readers of each.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "onnxq/monitor.h"
#include "onnxq/samples.h"

namespace onnxq {

using Point = std::array<double, 2>;

struct LabelledBox {
  std::array<double, 4> corners{};  ///< Left, top, right, bottom.
  bool is_in_pixels = false;        ///< Otherwise in shares of the image's width and height.
  int64_t kind = 0;
  bool is_crowd = false;  ///< A detection in it is neither right nor wrong.
};

struct Label {
  std::string sample;  ///< A path or an id, as the label's file has it.
  std::string place;   ///< For messages, such as "`gt.txt`, line 3".
  std::string text;    ///< A class, a transcript, or the JSON of PaddleOCR's regions of text.
  std::vector<LabelledBox> boxes;
};

struct LabelSet {
  std::vector<Label> labels;
  /// For COCO: the names of the categories in the order of their ids. A box's kind is a place here.
  std::vector<std::string> categories;
  bool unlisted_are_empty = false;  ///< An image without a YOLO label file has no objects.
};

/// A line of a text file, without its ending or a byte-order mark.
struct TextLine {
  std::string text;
  std::string place;
};
/// Blank lines too. Throws unless the file is text in UTF-8 or UTF-16.
std::vector<TextLine> read_lines(const std::filesystem::path& file);
std::string_view trimmed(std::string_view text);
/// Whether a text file in a folder of labels is about the folder, and not about a sample.
bool is_paperwork_name(const std::filesystem::path& file);

/// Lines of a sample's name, then a tab, a `|` or a space, then its label.
std::vector<Label> read_label_list(const std::filesystem::path& file);
/// A text file for each sample, or LibriSpeech's `*.trans.txt` lists.
std::vector<Label> read_transcript_folder(const std::filesystem::path& folder);
/// Each of `files` that lies in `folder` has the name of its top folder there as its class.
std::vector<Label> read_class_folders(const std::filesystem::path& folder,
                                      const std::vector<std::filesystem::path>& files);

/// With `has_key_points`, what follows a box on its line is left out, and is no polygon.
LabelSet read_yolo_folder(const std::filesystem::path& folder, bool has_key_points);
LabelSet read_coco(const std::filesystem::path& file);

/// Whether the file needs `read_label_table`, and not `read_label_list`.
bool is_label_table(const std::filesystem::path& file);
/// A table with a column of file names and one of labels.
std::vector<Label> read_label_table(const std::filesystem::path& file, const TextOptions& options,
                                    const Monitor& monitor);
/// One label for each of the samples that has a value in `column` of its table's row. Its `sample`
/// is the sample's description.
std::vector<Label> read_label_column(const std::string& column, const SampleSource& samples,
                                     const TextOptions& options, const Monitor& monitor);

}  // namespace onnxq
