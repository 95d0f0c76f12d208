#include "bundle/output_folder.h"

#include <algorithm>

#include "bundle/each_model.h"
#include "bundle/external_data.h"
#include "bundle/model_folder.h"
#include "bundle/quantize_files.h"
#include "bundle/replacing.h"
#include "bundle/whole_run.h"
#include "data/bytes.h"
#include "data/python_process.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

bool is_given_as_samples(const fs::path& file, const QuantizeOptions& options) {
  return std::ranges::any_of(std::array{&options.calibration, &options.eval}, [&](auto* input) {
    const auto* path = std::get_if<fs::path>(input);
    return path && real_path(*path) == real_path(file);
  });
}

}  // namespace

OutputFolder::OutputFolder(fs::path source, std::vector<Product> products, const fs::path& output,
                           const QuantizeOptions& options, FileClaims& claims, Monitor monitor,
                           const std::vector<fs::path>& written_anew)
    : source_(std::move(source)),
      output_(output),
      products_(std::move(products)),
      monitor_(std::move(monitor)),
      companions_(plan_files(options, claims, written_anew)),
      pending_(output) {
  for (const Product& product : products_) stage(product.name);
  for (const Companion& file : companions_) stage(file.name);
  for (const fs::path& name : written_anew) stage(name);
}

std::vector<Companion> OutputFolder::plan_files(const QuantizeOptions& options, FileClaims& claims,
                                                const std::vector<fs::path>& written_anew) const {
  std::vector<Companion> companions = list_companions(source_);
  std::erase_if(companions, [&](const Companion& file) {
    // From `repo/onnx` into `repo`, the settings are in their place already.
    return is_given_as_samples(file.source, options) ||
           std::ranges::contains(written_anew, file.name) ||
           real_path(file.source) == real_path(output_ / file.name);
  });
  for (const Companion& file : companions) claims.read("the model's settings", file.source);
  for (const auto& [source, name] : products_) {
    claims.write("--output", output_ / name);
    const DataLayout layout = data_layout_for(source, name.filename(), options.bundle);
    for (size_t i = 0; i < std::max<size_t>(layout.files, 1); ++i) {
      // The file lies beside the name, since a link of that name is replaced and not followed.
      const fs::path data = (output_ / name).parent_path() / data_file_name(name, layout, i);
      claims.write("the external data of --output", data);
      if (i < layout.files) require_replaceable_data(data, output_ / name);
    }
  }
  for (const Companion& file : companions)
    claims.write("the settings in --output", output_ / file.name);
  spare_other_files(companions);
  return companions;
}

/// The output's own model card or licence stays. With other settings, the models would not work.
void OutputFolder::spare_other_files(std::vector<Companion>& companions) const {
  for (const auto& [source, name] : products_) require_replaceable_model(output_ / name, source);
  for (const auto& [source, name] : companions) {
    if (!is_for_people(name)) require_replaceable_copy(output_ / name, source);
  }
  std::erase_if(companions, [&](const Companion& file) {
    if (!holds_other_bytes(output_ / file.name, file.source)) return false;
    warn(monitor_, fmt::format("{} stays as it is, so {} is not copied",
                               quote_path(output_ / file.name), quote_path(file.source)));
    return true;
  });
}

void OutputFolder::commit(std::optional<PendingFile>& json) {
  spare_other_files(companions_);  // Hours may have passed.
  for (const Companion& file : companions_)
    write_whole(stage(file.name), as_text(map_file(file.source).bytes));
  if (real_path(source_ / ".") != real_path(output_ / "."))
    describe_companions(source_, companions_, monitor_);
  const auto uninterrupted = defer_interrupts();
  pending_.commit();
  if (json) json->commit();
}

std::vector<QuantizeReport> quantize_into_folder(const fs::path& source,
                                                 const std::vector<Product>& products,
                                                 const fs::path& output,
                                                 const QuantizeOptions& options, FileClaims& claims,
                                                 const Monitor& monitor) {
  if (products.size() > 1)
    refuse_options_of_one_model(options, quote_path(source) + " holds several");
  OutputFolder folder(source, products, output, options, claims, monitor);
  const ModelNames names(std::from_range, std::views::transform(products, &Product::name));
  std::optional<PendingFile> json;
  std::vector<QuantizeReport> reports = run_on_each(
      names, options, monitor, json,
      [&](const fs::path& name, const QuantizeOptions& own, const Monitor& listener) {
        const fs::path& model = std::ranges::find(products, name, &Product::name)->source;
        QuantizeReport report =
            quantize_staged(model, output / name, folder.stage(name), own, listener);
        // An encoder comes first.
        if (name == names.back() && part_named(names[0]) == ModelPart::encoder &&
            report.verification) {
          try {
            report.whole_run =
                compare_whole_runs(products[0].source, folder.stage(names[0]), own, listener);
          } catch (const Error& error) {
            note(monitor, fmt::format("the models were not run together: {}", error.what()));
          }
        }
        return report;
      });
  folder.commit(json);
  return reports;
}

}  // namespace onnxq
