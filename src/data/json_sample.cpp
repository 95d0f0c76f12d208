#include "data/json_sample.h"

#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "data/fit.h"
#include "data/limits.h"

namespace onnxq {
namespace {
namespace json = simdjson::ondemand;

[[noreturn]] void fail_syntax(simdjson::error_code error) {
  if (error == simdjson::UTF8_ERROR) fail("the line is not valid UTF-8; save the file as UTF-8");
  if (error == simdjson::MEMALLOC) fail("there is not enough memory to parse the line");
  fail(
      "the line is not one complete JSON object; write each sample on a line of its own with "
      "json.dumps, and check that the file was not cut short");
}

/// Catches, with a better message than the parser's, what is left of a JSON array of samples.
void check_ends(std::string_view line) {
  constexpr std::string_view kFix =
      "write one JSON object a line, with no brackets around them and no commas between them";
  if (!line.starts_with('{')) fail("the line starts with {}; {}", quote(line.substr(0, 10)), kFix);
  if (line.substr(0, line.find_last_not_of(" \t") + 1).ends_with("},")) {
    fail("the line ends in a comma; {}", kFix);
  }
}

template <class T>
T checked(simdjson::simdjson_result<T> result) {
  if (result.error()) fail_syntax(result.error());
  return std::move(result).value_unsafe();
}

std::string_view token_of(json::value& value) {
  const std::string_view token = value.raw_json_token();
  return token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
}

bool is_list(json::value& value) { return value.raw_json_token().starts_with('['); }
bool is_object(json::value& value) { return value.raw_json_token().starts_with('{'); }

std::string quote_token(json::value& value) {
  constexpr size_t kLongestShown = 40;
  return quote(token_of(value).substr(0, kLongestShown));
}

/// Any number, and the words that Python's json module writes for the others.
double read_real(json::value& value) {
  double number = 0;
  if (!value.get_double().get(number)) return number;
  using Limits = std::numeric_limits<double>;
  static constexpr auto kWords = std::to_array<Choice<double>>({{"NaN", Limits::quiet_NaN()},
                                                                {"Infinity", Limits::infinity()},
                                                                {"-Infinity", -Limits::infinity()},
                                                                {"true", 1},
                                                                {"false", 0}});
  const auto* word = std::ranges::find(kWords, token_of(value), &Choice<double>::first);
  if (word == kWords.end()) {
    fail("{} is not a JSON number; write plain numbers, NaN or Infinity", quote_token(value));
  }
  return word->second;
}

/// The numbers or strings of nested lists, in order. Integers do not pass through a double, which
/// would round the large ones.
class Elements {
 public:
  /// An undefined `type` becomes int64 if every number is written as an integer, else float32.
  Elements(json::value& value, DataType type) : type_(type), real_(is_floating(type)) {
    read(value, 0);
  }

  const Shape& nesting() const { return nesting_; }
  size_t size() const { return reals_.size() + integers_.size() + texts_.size(); }

  Tensor into_tensor(Shape shape) && {
    if (type_ == DataType::string) return make_tensor(std::move(shape), std::move(texts_));
    if (!real_) return make_tensor(std::move(shape), std::move(integers_));
    return convert(make_tensor(std::move(shape), std::move(reals_)),
                   type_ == DataType::undefined ? DataType::float32 : type_);
  }

 private:
  void read(json::value& value, size_t depth) {
    if (!is_list(value)) {
      if (depth != nesting_.size()) fail_ragged();
      return add(value);
    }
    if (depth == kMostRank) fail("its lists are nested over the limit of {} deep", kMostRank);
    const bool first = depth == nesting_.size();
    if (first && size() > 0) fail_ragged();
    if (first) nesting_.push_back(0);
    int64_t count = 0;
    json::array list = checked(value.get_array());
    // Counting first is far cheaper than the page faults of a vector that grows.
    if (depth == 0 && real_) reals_.reserve(checked(list.count_elements()));
    for (auto item : list) {
      json::value element = checked(item);
      double real = 0;
      if (real_ && depth + 1 == nesting_.size() && !element.get_double().get(real)) {
        reals_.push_back(real);  // Nearly every value, so it is spared the calls.
      } else {
        read(element, depth + 1);
      }
      ++count;
    }
    if (first) nesting_[depth] = count;
    if (nesting_[depth] != count) fail_ragged();
  }

  void add(json::value& value) {
    if (type_ == DataType::string) {
      if (!value.raw_json_token().starts_with('"'))
        fail("{} is not a JSON string, which the model takes; put it in quotes",
             quote_token(value));
      texts_.emplace_back(checked(value.get_string()));
      return;
    }
    if (real_) return reals_.push_back(read_real(value));
    int64_t integer = 0;
    if (!value.get_int64().get(integer)) return integers_.push_back(integer);
    const double real = read_real(value);
    if (type_ == DataType::undefined) {
      real_ = true;
      for (const int64_t earlier : std::exchange(integers_, {})) {
        reals_.push_back(static_cast<double>(earlier));
      }
      return reals_.push_back(real);
    }
    constexpr double kFirstInexact = 0x1p53;
    if (real != std::trunc(real) || std::abs(real) >= kFirstInexact) {
      fail("{} is not exactly an {}; write whole numbers in plain digits", quote_token(value),
           type_ == DataType::int64 ? "int64" : "integer");
    }
    integers_.push_back(static_cast<int64_t>(real));
  }

  [[noreturn]] static void fail_ragged() {
    fail("its nested lists differ in length or depth; pad them to one shape");
  }

  DataType type_;
  bool real_;
  std::vector<double> reals_;
  std::vector<int64_t> integers_;
  std::vector<std::string> texts_;
  Shape nesting_;
};

/// Whether `nesting` is `shape` with some neighbouring axes merged, so that the order is the same.
bool is_flattening_of(const Shape& nesting, const Shape& shape) {
  auto axis = shape.begin();
  return std::ranges::all_of(nesting, [&](int64_t extent) {
    int64_t merged = 1;
    while (merged < extent && axis != shape.end()) merged *= *axis++;
    return merged == extent;
  });
}

/// The members of `{"shape": ..., "values": ...}`, which come in either order.
struct TensorFields {
  DataType type = DataType::undefined;
  std::optional<Elements> shape;
  std::optional<Elements> values;

  void read(std::string_view key, json::value& value) {
    if (key != "shape" && key != "values") return;
    std::optional<Elements>& field = key == "shape" ? shape : values;
    if (field) fail("\"{}\" is given twice; keep one", key);
    blaming(key, [&] { field.emplace(value, key == "shape" ? DataType::int64 : type); });
  }

  Tensor into_tensor() && {
    if (!values) fail(R"("values" is missing; write {{"shape": [...], "values": [...]}})");
    const Shape sizes = shape ? stated_shape() : values->nesting();
    return std::move(*values).into_tensor(sizes);
  }

 private:
  Shape stated_shape() {
    const size_t rank = shape->size();
    if (shape->nesting().size() != 1 || rank > kMostRank) {
      fail("\"shape\" must be a list of at most {} sizes", kMostRank);
    }
    const Tensor list = std::move(*shape).into_tensor({static_cast<int64_t>(rank)});
    Shape sizes(list.values<int64_t>().begin(), list.values<int64_t>().end());
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; })) {
      fail("shape {} has a negative size; write the sample's real sizes", format_shape(sizes));
    }
    check_tensor_size(type == DataType::undefined ? DataType::float32 : type, sizes);
    const size_t expected = *checked_size(sizes);
    if (expected != values->size()) {
      fail("shape {} expects {} values, got {}", format_shape(sizes), expected, values->size());
    }
    if (expected > 0 && !is_flattening_of(values->nesting(), sizes)) {
      fail("shape {} contradicts values nested as {}; make them agree", format_shape(sizes),
           format_shape(values->nesting()));
    }
    return sizes;
  }
};

template <class Visit>
void for_each_member(json::object object, const Visit& visit) {
  for (auto member : object) {
    json::field field = checked(member);
    const std::string_view key = checked(field.unescaped_key());
    visit(key, field.value());
  }
}

TensorFields read_fields(json::value& value, DataType type) {
  TensorFields fields{type};
  if (is_object(value)) {
    for_each_member(checked(value.get_object()),
                    [&](std::string_view key, json::value& member) { fields.read(key, member); });
  } else {
    fields.values.emplace(value, type);
  }
  return fields;
}

/// With no model to say which members are inputs, those that have the form of a tensor are.
void add_member(Sample& sample, std::string_view name, json::value& value,
                const InputSpecs& inputs) {
  const InputSpec* input = find_input(name, inputs);
  if (!input && !inputs.empty()) return sample.push_back({std::string(name)});
  if (!input && !is_object(value) && !is_list(value)) return;
  blaming("tensor " + quote(name), [&] {
    if (std::ranges::count(sample, name, &NamedTensor::name) > 0) fail("it is given twice");
    TensorFields fields = read_fields(value, input ? input->type : DataType::undefined);
    if (input || fields.values) {
      sample.push_back({std::string(name), std::move(fields).into_tensor()});
    }
  });
}

}  // namespace

Sample parse_json_sample(std::string& text, const InputSpecs& inputs) {
  check_ends(text);
  text.reserve(text.size() + simdjson::SIMDJSON_PADDING);
  thread_local json::parser parser;  // Fresh buffers for each line would halve the speed.
  json::document document = checked(parser.iterate(text.data(), text.size(), text.capacity()));

  const InputSpec* only_input = find_input("", inputs);
  const std::string bare_place = only_input ? "tensor " + quote(only_input->name) : "the tensor";
  TensorFields bare{only_input ? only_input->type : DataType::undefined};
  Sample sample;
  for_each_member(checked(document.get_object()), [&](std::string_view key, json::value& value) {
    const bool names_one_of_several = inputs.size() > 1 && find_input(key, inputs);
    if ((key == "shape" || key == "values") && is_list(value) && !names_one_of_several) {
      blaming(bare_place, [&] { bare.read(key, value); });
    } else {
      add_member(sample, key, value, inputs);
    }
  });
  if (!document.at_end()) fail_syntax(simdjson::TRAILING_CONTENT);

  const auto is_read = [](const NamedTensor& entry) { return entry.tensor.type != DataType{}; };
  if (std::ranges::any_of(sample, is_read) || !(bare.values || bare.shape)) return sample;
  return {{"", blaming(bare_place, [&] { return std::move(bare).into_tensor(); })}};
}

}  // namespace onnxq
