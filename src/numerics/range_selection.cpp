#include "numerics/range_selection.h"

#include <cmath>
#include <limits>
#include <numeric>

namespace onnxq {
namespace {

/// Sums of 1, x and x^2 over magnitudes x.
struct Moments {
  double count = 0;
  double sum = 0;
  double squares = 0;
};

/// The values of one sign, for sums over those beyond a magnitude.
class Tail {
 public:
  Tail(const Histogram& histogram, bool negative, double largest) {
    const std::vector<Bin> bins = bins_of(histogram, negative);
    centers_.resize(bins.size());
    beyond_.resize(bins.size() + 1);
    for (size_t i = bins.size(); i-- > 0;) {
      const double x = centers_[i] = std::min((bins[i].from + bins[i].to) / 2, largest);
      const double n = bins[i].count;
      const Moments& rest = beyond_[i + 1];
      beyond_[i] = {rest.count + n, rest.sum + n * x, rest.squares + n * x * x};
    }
  }

  const Moments& beyond(double magnitude) const {
    return beyond_[std::ranges::upper_bound(centers_, magnitude) - centers_.begin()];
  }

  /// Values beyond `limit` are clipped, those under half a step become zero, and the rest get the
  /// uniform rounding noise of step^2 / 12.
  double squared_error(double limit, double step) const {
    const Moments& clipped = beyond(limit);
    const Moments& nonzero = beyond(std::min(step / 2, limit));
    return clipped.squares - 2 * limit * clipped.sum + limit * limit * clipped.count +
           (nonzero.count - clipped.count) * step * step / 12 + beyond(0).squares - nonzero.squares;
  }

 private:
  std::vector<double> centers_;
  std::vector<Moments> beyond_;
};

struct Tails {
  Tail negative;
  Tail positive;

  Tails(const Histogram& histogram, Range observed)
      : negative(histogram, true, -observed.lowest), positive(histogram, false, observed.highest) {}

  double outside(Range range) const {
    return negative.beyond(-range.lowest).count + positive.beyond(range.highest).count;
  }
};

Range cut_at(Range observed, double magnitude) {
  return intersect(observed, {-static_cast<float>(magnitude), static_cast<float>(magnitude)});
}

/// The `i`th of a falling series of shares of a range: 16 per halving.
float shrink(int i) { return std::exp2(static_cast<float>(-i) / 16); }

/// KL(P || Q). P is `bins` with the clipped values added to its ends. Q spreads the values that
/// share a code evenly over that code's occupied bins.
double divergence(const std::vector<double>& bins, double below, double above, size_t levels) {
  const double inside = std::accumulate(bins.begin(), bins.end(), 0.0);
  if (inside == 0) return std::numeric_limits<double>::infinity();
  const size_t per_code = bins.size() / levels;
  double sum = 0;
  for (size_t first = 0; first < bins.size(); first += per_code) {
    const auto group = std::span(bins).subspan(first, per_code);
    const auto occupied = std::ranges::count_if(group, [](double count) { return count > 0; });
    // Where values are clipped into an empty code, Q takes a tenth of a value, to stay finite.
    const double spread = occupied == 0 ? 0.1
                                        : std::accumulate(group.begin(), group.end(), 0.0) /
                                              static_cast<double>(occupied);
    for (size_t i = first; i < first + per_code; ++i) {
      const double count = bins[i] + (i == 0 ? below : 0) + (i + 1 == bins.size() ? above : 0);
      const double p = count / (inside + below + above);
      if (p > 0) sum += p * std::log(p / (spread / inside));
    }
  }
  return sum;
}

}  // namespace

double share_outside(const Histogram& histogram, Range range) {
  constexpr float kAny = std::numeric_limits<float>::max();
  const Tails tails(histogram, {-kAny, kAny});
  const double total = tails.outside({}) + static_cast<double>(histogram.zeros);
  return total == 0 ? 0 : tails.outside(range) / total;
}

Range percentile_range(const Histogram& histogram, Range observed, double percentile) {
  std::map<double, double, std::greater<>> by_magnitude;
  auto total = static_cast<double>(histogram.zeros);
  for (const bool negative : {false, true}) {
    for (const Bin& bin : bins_of(histogram, negative)) {
      by_magnitude[bin.to] += bin.count;
      total += bin.count;
    }
  }
  double may_clip = total * (1 - percentile / 100);
  for (const auto& [magnitude, count] : by_magnitude) {
    may_clip -= count;
    if (may_clip < 0) return cut_at(observed, magnitude);
  }
  return observed;  // So sparse that every non-zero value is past the percentile.
}

Range least_error_range(const Histogram& histogram, Range observed, int levels) {
  const Tails tails(histogram, observed);
  const auto error = [&](Range range) {
    const double step = static_cast<double>(range.width()) / (levels - 1);
    return tails.negative.squared_error(-range.lowest, step) +
           tails.positive.squared_error(range.highest, step);
  };
  Range best = observed;
  double least = error(best);
  // The two ends interact only through the step, so a few turns each are enough.
  for (int turn = 0; turn < 6; ++turn) {
    float Range::* end = turn % 2 == 0 ? &Range::highest : &Range::lowest;
    for (int i = 0; i < 128; ++i) {
      Range candidate = best;
      candidate.*end = observed.*end * shrink(i);
      if (const double candidate_error = error(candidate); candidate_error < least) {
        least = candidate_error;
        best = candidate;
      }
    }
  }
  return best;
}

Range least_divergence_range(const Histogram& histogram, Range observed, int levels) {
  constexpr size_t kBinsPerCode = 8;
  // A value that recurs, such as a layer's answer to a blank background, makes the divergence fall
  // as the range shrinks around it, whatever is lost. So no more than this share may be clipped.
  constexpr double kMostClipped = 1e-3;
  const Tails tails(histogram, observed);
  // The histogram holds no finer detail than this.
  levels = std::min(levels, 2048);
  const size_t bin_count = kBinsPerCode * levels;
  Range best = observed;
  double least = std::numeric_limits<double>::infinity();
  for (int i = 0; i < 256; i += 2) {
    const Range range = cut_at(observed, observed.magnitude() * shrink(i));
    if (tails.outside(range) > kMostClipped * tails.outside({})) break;
    const double candidate =
        divergence(uniform_bins(histogram, range.lowest, range.highest, bin_count),
                   tails.negative.beyond(-range.lowest).count,
                   tails.positive.beyond(range.highest).count, levels);
    if (candidate < least) {
      least = candidate;
      best = range;
    }
  }
  return best;
}

}  // namespace onnxq
