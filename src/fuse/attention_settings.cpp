// Reading an attention's settings from the tensors of a run.
#include <cmath>

#include "data/sequence_inputs.h"
#include "fuse/attention_sites.h"
#include "graph/flow.h"
#include "observe/gradient_rules.h"

namespace onnxq {
namespace {

/// Masks add or write something far below this.
constexpr float kMaskedScore = -5000;

const Tensor& recorded(const Tape& tape, const std::string& name) {
  const Recorded* entry = lookup(tape, name);
  if (!entry || entry->values.type == DataType::undefined) fail("{} is no tensor", quote(name));
  return entry->values;
}

/// The usual value, if the measured one is that but for rounding.
float snapped(double measured, double usual) {
  return static_cast<float>(std::abs(measured - usual) < 1e-4 * usual ? usual : measured);
}

/// The factor by which `given` best fits `wanted`.
double best_factor(const Eigen::ArrayXf& given, const Eigen::ArrayXf& wanted) {
  return (given.cast<double>() * wanted.cast<double>()).sum() / given.cast<double>().square().sum();
}

/// The last query sees every key in a short run, so its scores are the scale times the products.
void read_scale(const Tape& tape, AttentionSite& site) {
  const double usual = 1 / std::sqrt(static_cast<double>(site.head_size));
  if (site.core->is("Attention")) {
    site.scale = site.core->attribute("scale", static_cast<float>(usual));
    site.softcap = site.core->attribute("softcap", 0.0F);
    return;
  }
  const int64_t total = kShortTrial.past + kShortTrial.length;
  const auto last_rows = [&](const std::string& name) {
    const Tensor& scores = recorded(tape, name);
    if (scores.shape != Shape{1, site.heads, kShortTrial.length, total})
      fail("the scores {} are not one matrix for each head", quote(name));
    return Eigen::ArrayXf(array_of(sliced(scores, 2, kShortTrial.length - 1, 1)));
  };
  const Tensor queries = sliced(recorded(tape, site.query.turned), 2, kShortTrial.length - 1, 1);
  const Tensor& keys = recorded(tape, site.keys->output());
  Eigen::ArrayXf products(site.heads * total);
  for (int64_t i = 0; i < products.size(); ++i) {
    const int64_t head = i / total;
    const int64_t key = head / (site.heads / site.key_heads) * total + i % total;
    products(i) = (array_of(queries).segment(head * site.head_size, site.head_size) *
                   array_of(keys).segment(key * site.head_size, site.head_size))
                      .sum();
  }
  double scale =
      best_factor(products, last_rows(site.bound ? site.bound->input(0) : site.masked()));
  if (site.bound) {
    const double cap = best_factor(last_rows(site.bound->output()), last_rows(site.masked()));
    site.softcap = snapped(cap, std::round(cap));
    scale *= site.softcap;
  }
  site.scale = snapped(scale, usual);
}

bool turns_so(const Rotary& rotary, const Tensor& plain, const Tensor& turned,
              int64_t first_position) {
  const auto pairs = std::ssize(rotary.frequencies);
  const int64_t size = turned.shape.back();
  if (plain.shape != turned.shape || 2 * pairs > size) return false;
  const auto from = array_of(plain);
  Eigen::ArrayXf result = from;
  for (int64_t row = 0; row * size < from.size(); ++row) {
    const auto position = static_cast<float>(first_position + row % kShortTrial.length);
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const int64_t first = row * size + (rotary.is_interleaved ? 2 * pair : pair);
      const int64_t second = first + (rotary.is_interleaved ? 1 : pairs);
      const float cosine = rotary.amplitude * std::cos(position * rotary.frequencies[pair]);
      const float sine = rotary.amplitude * std::sin(position * rotary.frequencies[pair]);
      result(first) = from(first) * cosine - from(second) * sine;
      result(second) = from(second) * cosine + from(first) * sine;
    }
  }
  return result.matrix().isApprox(array_of(turned).matrix(), 1e-4F);
}

std::optional<Rotary> read_rotary(const Tape& tape, const AttentionSite& site) {
  if (!site.query.cosine || !site.key.cosine) return std::nullopt;
  const Tensor& angles = recorded(tape, site.key.cosine->input(0));
  if (angles.type != DataType::float32 || angles.rank() == 0) return std::nullopt;
  Rotary rotary;
  // An angle may be there twice, once for each channel of its pair.
  for (const float angle : angles.values<float>().first(angles.shape.back())) {
    const float frequency = angle / kShortTrial.past;
    if (!std::ranges::contains(rotary.frequencies, frequency))
      rotary.frequencies.push_back(frequency);
  }
  const auto power = [&](const std::string& name) {
    return array_of(recorded(tape, name)).cast<double>().square().mean();
  };
  rotary.amplitude =
      snapped(std::sqrt(power(site.key.factors) / power(site.key.cosine->output())), 1);
  for (const bool is_interleaved : {false, true}) {
    rotary.is_interleaved = is_interleaved;
    if (std::ranges::all_of(std::array{&site.query, &site.key}, [&](const RotaryOperand* operand) {
          return turns_so(rotary, recorded(tape, operand->plain), recorded(tape, operand->turned),
                          kShortTrial.past);
        }))
      return rotary;
  }
  return std::nullopt;
}

}  // namespace

NameSet tensors_to_read(const AttentionSite& site) {
  NameSet names{site.masked(), site.keys->output(), site.values->output()};
  if (site.bound) names.insert({site.bound->input(0), site.bound->output()});
  for (const RotaryOperand* operand : {&site.query, &site.key}) {
    names.insert({operand->turned, operand->plain, operand->factors});
    if (operand->cosine) names.insert({operand->cosine->input(0), operand->cosine->output()});
  }
  names.erase("");
  return names;
}

void read_settings(const Model& model, const InputSpecs& inputs, const Tape& tape,
                   AttentionSite& site) {
  const Shape& query = recorded(tape, site.query.turned).shape;
  const Shape& keys = recorded(tape, site.keys->output()).shape;
  if (query.size() != 4 || keys.size() != 4 || query[2] != kShortTrial.length ||
      keys[2] != kShortTrial.past + kShortTrial.length || query[3] != keys[3] ||
      query[1] % keys[1] != 0 || recorded(tape, site.values->output()).shape != keys)
    fail("the queries, keys and values of {} differ in their sizes", describe(*site.core));
  site.heads = query[1];
  site.key_heads = keys[1];
  site.head_size = query[3];
  read_scale(tape, site);
  site.rotary = read_rotary(tape, site);
  if (const InputSpec* positions = find_role(inputs, InputRole::positions);
      site.rotary && positions) {
    site.rotary->reads_positions =
        tensors_upstream(model, {site.key.cosine->output()}, {}).contains(positions->name);
  }
}

bool keeps_frequencies(const Tape& tape, int64_t position_offset, const AttentionSite& site) {
  return !site.rotary || !site.rotary->reads_positions ||
         turns_so(*site.rotary, recorded(tape, site.key.plain), recorded(tape, site.key.turned),
                  kShortTrial.past + position_offset);
}

void read_window(const Tape& tape, AttentionSite& site) {
  if (site.masked().empty()) return;
  const Tensor& masked = recorded(tape, site.masked());
  const Tensor values = convert(masked, DataType::float32);
  const auto last_row = array_of(values).tail(masked.shape.back());
  const int64_t seen =
      masked.type == DataType::boolean ? (last_row > 0).count() : (last_row > kMaskedScore).count();
  if (seen < last_row.size()) site.window = seen;
}

}  // namespace onnxq
