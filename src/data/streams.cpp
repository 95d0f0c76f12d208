#include "data/streams.h"

#include <algorithm>

#include "data/fit.h"

namespace onnxq {
namespace {

bool path_exists(std::string_view path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

/// Up to the last comma that leaves an existing path after the `=`, or else up to the first.
std::string_view first_entry(std::string_view text) {
  const std::string_view shortest = text.substr(0, text.find(','));
  const size_t equals = shortest.find('=');
  if (equals == std::string_view::npos) return shortest;
  while (text.size() > shortest.size() && !path_exists(text.substr(equals + 1))) {
    text = text.substr(0, text.rfind(','));
  }
  return text;
}

InputSpec input_of(const Stream& stream, const InputSpecs& inputs) {
  if (inputs.empty()) return {stream.name};
  const auto found = std::ranges::find(inputs, stream.name, &InputSpec::name);
  if (found == inputs.end()) {
    fail("stream {} names no input of the model, which takes {}", quote(stream.name),
         quote_list(required_names(inputs)));
  }
  return {found->name, found->type, found->shape};
}

/// Reduces each sample of `reader` to the one tensor of its stream.
Reader keep_only(Reader reader, const InputSpecs& only) {
  reader.load = [inner = reader, only](size_t index) -> Sample {
    const Sample sample = inner.load(index);
    const auto pick = [&] { return *pick_tensor(sample, only[0], only); };
    return {{only[0].name, blaming(quote(inner.describe(index)), pick)}};
  };
  return reader;
}

}  // namespace

std::vector<Stream> parse_streams(const std::string& text) {
  if (path_exists(text) || text.find_first_of("=,") == std::string::npos) return {};
  std::vector<Stream> streams;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view entry = first_entry(rest);
    const size_t equals = entry.find('=');
    if (equals == 0 || equals == std::string_view::npos || equals + 1 == entry.size()) {
      fail_usage("{} is not an existing path, and its entry {} is not NAME=PATH", quote(text),
                 quote(entry));
    }
    Stream stream{std::string(entry.substr(0, equals)), entry.substr(equals + 1)};
    if (std::ranges::count(streams, stream.name, &Stream::name) > 0) {
      fail_usage("stream {} is given twice; give each input one path", quote(stream.name));
    }
    streams.push_back(std::move(stream));
    rest.remove_prefix(std::min(rest.find_first_not_of(", ", entry.size()), rest.size()));
  }
  return streams;
}

Reader read_streams(const std::vector<Stream>& streams, const InputSpecs& inputs,
                    const OpenPath& open) {
  std::vector<Reader> parts;
  for (const Stream& stream : streams) {
    const InputSpecs only = {input_of(stream, inputs)};
    parts.push_back(keep_only(open(stream.path, only), only));
    if (parts.back().size != parts[0].size) {
      fail("stream {} has {} samples, expected {}: {} must be as long as {}", quote(stream.name),
           parts.back().size, parts[0].size, quote_path(stream.path), quote_path(streams[0].path));
    }
  }
  const auto load = [parts](size_t index) {
    Sample sample;
    for (const Reader& part : parts) sample.push_back(part.load(index)[0]);
    return sample;
  };
  const auto describe = [parts](size_t index) {
    std::string text;
    for (const Reader& part : parts) text += (text.empty() ? "" : " + ") + part.describe(index);
    return text;
  };
  return {parts[0].size, load, describe, std::ranges::any_of(parts, &Reader::holds_images)};
}

}  // namespace onnxq
