#include "data/source.h"

#include <ranges>

#include "data/batch.h"
#include "data/fit.h"
#include "data/images.h"
#include "data/recognise.h"
#include "data/select.h"
#include "data/sequence_inputs.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

Reader read_source(const SampleInput& input) {
  const auto* source = std::get_if<Samples>(&input);
  if (!source || !*source || (*source)->size() == 0) fail("no samples were given");
  return {(*source)->size(), [samples = *source](size_t i) { return samples->load(i); },
          [samples = *source](size_t i) { return samples->describe(i); }};
}

Reader fitted(Reader reader, const InputSpecs& inputs) {
  reader.load = [inner = reader, inputs](size_t index) {
    const Sample sample = inner.load(index);
    return blaming(quote(inner.describe(index)), [&] {
      if (sample.empty() && inputs.empty()) fail("it holds no tensor");
      return fit_sample(sample, inputs);
    });
  };
  return reader;
}

}  // namespace

Samples make_samples(std::vector<Sample> samples) {
  const size_t size = samples.size();
  return as_samples(Reader{size, [samples = std::move(samples)](size_t i) { return samples[i]; },
                           [](size_t i) { return fmt::format("sample {}", i); }});
}

Samples open_samples(const SampleInput& input, const SampleOptions& options,
                     std::span<const InputSpec> inputs, const Monitor& monitor,
                     const fs::path& model) {
  if (options.max_samples == 0U) fail_usage("--max-samples must be at least 1");
  const InputSpecs specs(inputs.begin(), inputs.end());
  const auto* path = std::get_if<fs::path>(&input);
  Reader reader = path ? read_path(*path, options, specs, monitor, model) : read_source(input);
  if (asks_for_images(options.images) && !reader.holds_images) {
    note(monitor, fmt::format("image preprocessing is not applied to {}, which holds arrays",
                              path ? quote_path(*path) : "the given set"));
  }
  reader = select_samples(reader, options, monitor);

  const FixedBatch batch = find_fixed_batch(reader.load(0), specs);
  reader = fitted(reader, batch.single);
  // This loads the first samples, so those made for another model fail before any slow work.
  warn_if_uninformative(reader, path ? quote_path(*path) : "the given set", monitor);
  if (batch.size > 1) {
    note(monitor, fmt::format("grouping {} into batches of {}, as the model requires{}",
                              count_of(reader.size, "sample"), batch.size,
                              reader.size % batch.size == 0 ? "" : "; the first fill up the last"));
    reader = group_samples(reader, batch, specs);
  }
  return as_samples(std::move(reader));
}

Samples open_filled_samples(const SampleInput& input, const SampleOptions& options,
                            const InputSpecs& inputs, const Monitor& monitor,
                            const fs::path& model) {
  const Samples given =
      open_samples(input, options, with_fillable_optional(inputs), monitor, model);
  const auto fill = [given, inputs](size_t index) {
    const Sample sample = given->load(index);
    return blaming(quote(given->describe(index)), [&] { return fill_inputs(sample, inputs); });
  };
  if (const std::vector<std::string> names = fillable_names(inputs); !names.empty()) {
    const Sample first = given->load(0);
    const std::vector<std::string> filled(
        std::from_range,
        std::views::filter(names, [&](const auto& name) { return !find_tensor(first, name); }));
    fill(0);
    if (!filled.empty()) note(monitor, "filling in " + quote_list(filled, 3));
  }
  return as_samples({given->size(), fill, [given](size_t i) { return given->describe(i); }});
}

}  // namespace onnxq
