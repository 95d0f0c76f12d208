// The ways in which a layer can run, as a table. A target's kernels and costs refer to its rows.
#pragma once

#include <algorithm>
#include <array>

#include "core/tensor.h"
#include "onnxq/option.h"

namespace onnxq {

enum class Form { stored, floating, half, blocks4, blocks8, by_token, dynamic, wide, integer };

/// How a layer's input is rounded.
enum class Rounding {
  none,
  by_block,    ///< As the layer runs, with a scale for each block of a row.
  by_row,      ///< As the layer runs, with a scale for each row, such as a token's.
  by_run,      ///< As the layer runs, with one range.
  calibrated,  ///< With one range that was chosen beforehand.
};

struct FormRow {
  Form form;
  std::string_view name;   ///< In an overrides file.
  std::string_view label;  ///< In the summary.
  Rounding input;
  int input_bits;
  DataType weights;  ///< Unless an option names another type.

  bool has_codes() const { return !is_floating(weights); }
  bool has_blocks() const { return input == Rounding::by_block; }
  /// Its error does not depend on the ranges of the input, so it may be used unchecked.
  bool is_safe() const { return input <= Rounding::by_block && bit_width(weights) >= 8; }
};

// clang-format off
constexpr auto kForms = std::to_array<FormRow>({
    {Form::stored,   "float",       "8-bit weights",      Rounding::none,       32, DataType::int8},
    {Form::floating, "fp32",        "float weights",      Rounding::none,       32, DataType::float32},
    {Form::half,     "float16",     "float16",            Rounding::none,       16, DataType::float16},
    {Form::blocks4,  "int4-blocks", "4-bit blocks",       Rounding::by_block,   8,  DataType::int4},
    {Form::blocks8,  "int8-blocks", "8-bit blocks",       Rounding::by_block,   8,  DataType::int8},
    {Form::by_token, "per-token",   "integers by token",  Rounding::by_row,     8,  DataType::int8},
    {Form::dynamic,  "dynamic",     "dynamic integers",   Rounding::by_run,     8,  DataType::int8},
    {Form::wide,     "16-bit",      "16-bit activations", Rounding::calibrated, 16, DataType::int8},
    {Form::integer,  "integer",     "integers",           Rounding::calibrated, 8,  DataType::int8},
});
// clang-format on

constexpr const FormRow& row_of(Form form) {
  return *std::ranges::find(kForms, form, &FormRow::form);
}

constexpr auto choices(Form /*tag*/) {
  std::array<Choice<Form>, kForms.size()> names;
  for (size_t i = 0; i < names.size(); ++i) names[i] = {kForms[i].name, kForms[i].form};
  return names;
}

inline bool has_blocks(Form form) { return row_of(form).has_blocks(); }
inline bool is_calibrated(Form form) { return row_of(form).input == Rounding::calibrated; }
/// Whether an integer kernel reads an input whose range is measured as it runs.
inline bool is_dynamic(Form form) { return form == Form::by_token || form == Form::dynamic; }
/// Whether one range serves all the channels of the input, which equalization makes more even.
inline bool shares_one_range(Form form) { return row_of(form).input >= Rounding::by_row; }

}  // namespace onnxq
