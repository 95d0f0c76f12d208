#include "bundle/external_data.h"

#include "bundle/model_folder.h"
#include "data/bytes.h"
#include "data/settings.h"
#include "data/text_file.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr const char* kLoaderSection = "transformers.js_config";
constexpr const char* kDataFiles = "use_external_data_format";
/// Version 3 of the library feeds a cache of this type. onnxq keeps the float model's.
constexpr const char* kCacheType = "kv_cache_dtype";

/// Discarded if it is not JSON. The keys keep their order, so that an edit shows as a small one.
OrderedJson parse_config(const fs::path& config) {
  constexpr int kDeepest = 200;  // Copying and writing recurse.
  bool is_too_deep = false;
  OrderedJson parsed = OrderedJson::parse(
      read_text(config),
      [&](int depth, auto /*event*/, const auto& /*value*/) {
        is_too_deep |= depth > kDeepest;
        return !is_too_deep;
      },
      /*allow_exceptions=*/false);
  if (is_too_deep) return OrderedJson::value_t::discarded;
  return parsed;
}

OrderedJson member_of(const OrderedJson& object, const std::string& key) {
  return object.is_object() && object.contains(key) ? object[key] : OrderedJson();
}

/// The declaration is one count for all files, or counts by a file's name or by its base.
size_t declared_files(const fs::path& config, const OrderedJson& declaration,
                      const std::string& name, const std::string& base) {
  constexpr size_t kMostFiles = 100;  // The library's limit.
  const OrderedJson count = !declaration.is_object()     ? declaration
                            : declaration.contains(name) ? declaration[name]
                                                         : member_of(declaration, base);
  if (count.is_null() || count.is_boolean()) return count == true ? 1 : 0;
  if (!count.is_number_unsigned() || count > kMostFiles) {
    fail("{}: `{}` is {} for {}; it must be true, false or a number of files up to {}",
         quote_path(config), kDataFiles, quote(count.dump()), quote(name), kMostFiles);
  }
  return count;
}

/// Removes what would override the declaration of the data files, or ask for another cache.
void remove_misleading_keys(OrderedJson& section) {
  section.erase(kCacheType);
  if (!member_of(section, "device_config").is_object()) return;
  for (OrderedJson& device : section["device_config"]) {
    if (!device.is_object()) continue;
    device.erase(kCacheType);
    device.erase(kDataFiles);
  }
}

}  // namespace

DataLayout data_layout_for(const fs::path& source, const fs::path& name,
                           std::optional<Bundle> bundle) {
  const fs::path config = find_beside(source, "config.json");
  const OrderedJson section =
      config.empty() ? OrderedJson() : member_of(parse_config(config), kLoaderSection);
  const bool is_for_browsers = bundle == Bundle::transformers_js;
  std::error_code ignored;
  if (!is_for_browsers && section.is_null() &&
      !fs::exists(fs::path(source).concat("_data"), ignored))
    return {};
  const std::string stem = source.stem().string();
  const std::string base = is_variant_name(source) ? stem.substr(0, stem.rfind('_')) : stem;
  return {"_data",
          declared_files(config, member_of(section, kDataFiles), name.generic_string(), base),
          is_for_browsers};
}

std::string config_for(const fs::path& config, const std::map<std::string, StoredModel>& models) {
  OrderedJson whole = parse_config(config);
  OrderedJson section = member_of(whole, kLoaderSection);
  if (section.is_null()) section = OrderedJson::object();
  if (!whole.is_object() || !section.is_object()) {
    fail("{} is not a JSON object, or its `{}` is not; copy the file from the model again",
         quote_path(config), kLoaderSection);
  }
  const OrderedJson before = section;
  remove_misleading_keys(section);
  const OrderedJson declaration = member_of(section, kDataFiles);
  OrderedJson by_name = declaration.is_object() ? declaration : OrderedJson::object();
  bool is_right = true;
  for (const auto& [name, model] : models) {
    if (declaration.is_primitive() && !declaration.is_null()) by_name[model.base] = declaration;
    if (declared_files(config, declaration, name, model.base) == model.data_files) continue;
    by_name[name] = model.data_files;
    is_right = false;
  }
  if (!is_right) section[kDataFiles] = by_name;
  if (section == before) return std::string(as_text(map_file(config).bytes));
  whole[kLoaderSection] = section;
  return whole.dump(2) + "\n";
}

bool is_same_config(const fs::path& a, const fs::path& b) {
  const auto essence = [](const fs::path& config) {
    OrderedJson whole = parse_config(config);
    if (!whole.is_object()) return whole;
    OrderedJson section = member_of(whole, kLoaderSection);
    whole.erase(kLoaderSection);
    if (!section.is_object()) return whole;
    remove_misleading_keys(section);
    section.erase(kDataFiles);
    if (!section.empty()) whole[kLoaderSection] = section;
    return whole;
  };
  return essence(a) == essence(b);
}

}  // namespace onnxq
