#include "target/cost_file.h"

#include "data/reader.h"
#include "data/strict_json.h"
#include "data/text_file.h"

namespace onnxq {
namespace {

using Json = nlohmann::json;
constexpr int kCostsVersion = 1;
constexpr std::string_view kCostsFormat = "onnxq-costs";
constexpr std::string_view kMeasureAgain = "write it with `onnxq costs`";

Price read_price(const Json& entry) {
  require_keys(entry, {"product", "element", "call", "weight"});
  const auto term = [&](const char* key) {
    constexpr double kOneSecond = 1e9;
    const Json value = entry.value(key, Json(0));
    if (!value.is_number() || value < 0 || value > kOneSecond)
      refuse_value(key, value, "a number of nanoseconds, from 0 to 1e9");
    return value.get<double>();
  };
  return {term("product"), term("element"), term("call"), term("weight")};
}

std::vector<WorkCost> read_rows(const Json& prices) {
  if (!prices.is_object()) refuse_value("prices", prices, "an object keyed by the kind of work");
  std::vector<WorkCost> rows;
  for (const auto& [work_name, forms] : prices.items()) {
    const auto work = read_choice<Work>("a key of prices", work_name);
    if (!forms.is_object()) refuse_value(work_name, forms, "an object keyed by form");
    for (const auto& [form_name, entry] : forms.items()) {
      const auto form = read_choice<Form>("a key of " + work_name, form_name);
      const auto read = [&] { return read_price(entry); };
      rows.push_back({work, form, blaming(fmt::format("`{}`, `{}`", work_name, form_name), read)});
    }
  }
  for (const auto& [name, work] : choices(Work{})) {
    const std::string key(name);
    if (!prices.contains(key) || !prices[key].contains(std::string(choice_name(Form::floating))))
      fail("it has no `{}` price for `{}`; {}", choice_name(Form::floating), name, kMeasureAgain);
  }
  return rows;
}

}  // namespace

TargetName with_same_costs(TargetName name) {
  return name == TargetName::ort_vnni ? TargetName::ort_cpu : name;
}

CostFile parse_cost_file(std::string_view text) {
  const Json document = parse_strictly(text);
  if (!document.is_object() || document.value("format", Json()) != Json(kCostsFormat))
    fail("it holds no kernel costs; {}", kMeasureAgain);
  const Json version = document.value("version", Json());
  if (version.is_number() && version > kCostsVersion) {
    fail("it has version {}, and this onnxq reads {}; upgrade onnxq", version.dump(),
         kCostsVersion);
  }
  if (version != kCostsVersion) refuse_value("version", version, std::to_string(kCostsVersion));
  require_keys(document, {"format", "version", "target", "measured_on", "prices"});
  const Json device = document.value("measured_on", Json(""));
  if (!device.is_string()) refuse_value("measured_on", device, "text");
  return {read_choice<TargetName>("target", document.value("target", Json())),
          device.get<std::string>(), read_rows(document.value("prices", Json()))};
}

std::string format_cost_file(const CostFile& file) {
  nlohmann::ordered_json document{{"format", kCostsFormat},
                                  {"version", kCostsVersion},
                                  {"target", choice_name(file.target)},
                                  {"measured_on", file.measured_on}};
  for (const auto& [work, form, price] : file.rows) {
    document["prices"][std::string(choice_name(work))][std::string(choice_name(form))] = {
        {"product", price.product},
        {"element", price.element},
        {"call", price.call},
        {"weight", price.weight}};
  }
  return document.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

Costs load_costs(const std::filesystem::path& path, const Target& target) {
  const std::string text = read_text(path);
  CostFile file = blaming(quote_path(path), [&] { return parse_cost_file(text); });
  if (with_same_costs(file.target) != with_same_costs(target.name)) {
    fail_usage("--costs {0} was measured for {1}, not for {2}; give --target {1}, or measure again",
               quote_path(path), choice_name(file.target), choice_name(target.name));
  }
  return measured_costs(std::move(file.rows));
}

}  // namespace onnxq
