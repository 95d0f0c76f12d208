#include "fit/moments.h"

#include "core/parallel.h"
#include "numerics/kernels.h"

namespace onnxq {
namespace {

/// Column by column, since Eigen's `colwise` would walk across them.
Eigen::VectorXf column_means(const Eigen::MatrixXf& rows) {
  Eigen::VectorXf means(rows.cols());
  for (Eigen::Index column = 0; column < means.size(); ++column)
    means(column) = rows.col(column).mean();
  return means;
}

bool is_ordinary(const Eigen::MatrixXf& rows) {
  float lowest = 0;
  float highest = 0;
  return !widen_ranges(rows.data(), {1, 1, static_cast<size_t>(rows.size())}, &lowest, &highest);
}

/// Some consecutive rows of one sample.
struct Stretch {
  const Patches* sample;
  Eigen::Index first;
  Eigen::Index count;
};

/// The rows in pieces that are summed at once, whatever the number of threads.
std::vector<std::vector<Stretch>> cut_into_pieces(std::span<const Patches* const> samples) {
  constexpr Eigen::Index kPieceRows = 1024;
  std::vector<std::vector<Stretch>> pieces;
  Eigen::Index room = 0;
  for (const Patches* sample : samples) {
    for (Eigen::Index first = 0; first < sample->exact.rows();) {
      if (room == 0) pieces.emplace_back(), room = kPieceRows;
      const Eigen::Index count = std::min(room, sample->exact.rows() - first);
      pieces.back().push_back({sample, first, count});
      first += count;
      room -= count;
    }
  }
  return pieces;
}

/// Rows less their mean. Float32 keeps the digits of their products even under a large offset,
/// whose share is added in float64.
struct Centred {
  Eigen::MatrixXf rows;
  Eigen::VectorXd mean;

  Centred(std::span<const Stretch> piece, const auto& rows_of) {
    Eigen::Index total = 0;
    for (const Stretch& stretch : piece) total += stretch.count;
    rows.resize(total, rows_of(piece.front()).cols());
    total = 0;
    for (const Stretch& stretch : piece)
      rows.middleRows(std::exchange(total, total + stretch.count), stretch.count) =
          rows_of(stretch);
    const Eigen::VectorXf means = column_means(rows);
    for (Eigen::Index column = 0; column < rows.cols(); ++column)
      rows.col(column).array() -= means(column);
    mean = means.cast<double>();
  }

  Eigen::MatrixXd times(const Centred& other, const Device& device) const {
    return device.product(rows, other.rows, true).cast<double>() +
           (static_cast<double>(rows.rows()) * mean).lazyProduct(other.mean.transpose());
  }
};

}  // namespace

double Moments::rows() const {
  double total = 0;
  for (const SampleMeans& sample : samples) total += sample.rows;
  return total;
}

Moments make_moments(const Layer& layer, size_t widest, bool may_refit) {
  Moments moments{static_cast<Eigen::Index>(layer.weight.size() / layer.out_channels)};
  const Eigen::Index count = (moments.inputs - 1) / static_cast<Eigen::Index>(widest) + 1;
  for (size_t group = 0; group < layer.groups; ++group) {
    for (Eigen::Index i = 0; i < count; ++i) {
      const Eigen::Index first = i * moments.inputs / count;
      const Eigen::Index width = (i + 1) * moments.inputs / count - first;
      const Eigen::MatrixXd zeros = Eigen::MatrixXd::Zero(width, width);
      moments.blocks.push_back(
          {group, first, width, zeros, may_refit && count == 1 ? zeros : Eigen::MatrixXd()});
    }
  }
  return moments;
}

void add_rows(Moments& moments, std::span<const Patches> samples, const Device& device,
              int threads) {
  std::vector<const Patches*> usable;
  parallel_ordered(samples.size(), threads, [&](size_t i) -> Commit {
    const Patches& sample = samples[i];
    if (sample.exact.size() == 0 || !is_ordinary(sample.exact) || !is_ordinary(sample.quantized))
      return {};
    return [&, means = SampleMeans{column_means(sample.seen()), column_means(sample.exact),
                                   static_cast<double>(sample.exact.rows())}] {
      moments.samples.push_back(means);
      usable.push_back(&sample);
    };
  });
  const std::vector<std::vector<Stretch>> pieces = cut_into_pieces(usable);
  parallel_ordered(pieces.size() * moments.blocks.size(), threads, [&](size_t job) -> Commit {
    InputBlock& block = moments.blocks[job / pieces.size()];
    const std::vector<Stretch>& piece = pieces[job % pieces.size()];
    const Eigen::Index first =
        static_cast<Eigen::Index>(block.group) * moments.inputs + block.first;
    const auto part = [&](const Eigen::MatrixXf& rows, const Stretch& at) {
      return rows.block(at.first, first, at.count, block.width);
    };
    const Centred seen(piece, [&](const Stretch& at) { return part(at.sample->seen(), at); });
    Eigen::MatrixXd drift;
    if (block.drift.size() > 0) {
      const auto difference = [&](const Stretch& at) {
        return part(at.sample->exact, at) - part(at.sample->seen(), at);
      };
      drift = seen.times(Centred(piece, difference), device);
    }
    return [&block, products = seen.times(seen, device), drift = std::move(drift)] {
      block.products += products;
      block.drift += drift;
    };
  });
}

void keep_rows(Moments& moments, std::span<const Patches> samples) {
  constexpr Eigen::Index kKept = 384;
  const auto total = static_cast<Eigen::Index>(moments.rows());
  if (total < kKept || moments.samples.size() != samples.size()) return;
  moments.some_quantized.resize(kKept, samples[0].exact.cols());
  moments.some_exact.resizeLike(moments.some_quantized);
  Eigen::Index kept = 0;
  Eigen::Index before = 0;
  for (const Patches& sample : samples) {
    std::vector<Eigen::Index> rows;
    const Eigen::Index first = kept;
    for (; kept < kKept && kept * total / kKept < before + sample.exact.rows(); ++kept)
      rows.push_back(kept * total / kKept - before);
    moments.some_quantized.middleRows(first, kept - first) =
        sample.seen()(rows, Eigen::placeholders::all);
    moments.some_exact.middleRows(first, kept - first) =
        sample.exact(rows, Eigen::placeholders::all);
    before += sample.exact.rows();
  }
}

}  // namespace onnxq
