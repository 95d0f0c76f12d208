#include "choose/minimum_cut.h"

// GCC takes the optional inside Boost's edge iterator for uninitialized.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/boykov_kolmogorov_max_flow.hpp>
#pragma GCC diagnostic pop

#include <cmath>

namespace onnxq {
namespace {

/// Whole numbers keep the flow exact.
struct Arc {
  int64_t capacity = 0;
  int64_t residual = 0;
  boost::adjacency_list_traits<boost::vecS, boost::vecS, boost::directedS>::edge_descriptor reverse;
};

}  // namespace

std::vector<bool> cheapest_answers(const YesOrNo& choices) {
  constexpr int64_t kForbidden = int64_t{1} << 61;
  constexpr double kUnits = 1e9;
  constexpr double kMostCost = 1e4;
  // The choices on the source's side of the cut are yes.
  const size_t source = choices.extra_cost_of_yes.size();
  const size_t sink = source + 1;
  boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, boost::no_property, Arc>
      network(sink + 1);
  const auto connect = [&](size_t from, size_t to, int64_t capacity) {
    const auto forward = boost::add_edge(from, to, {capacity}, network).first;
    const auto backward = boost::add_edge(to, from, {0, 0, forward}, network).first;
    network[forward].reverse = backward;
  };
  for (size_t choice = 0; choice < source; ++choice) {
    const double cost = choices.extra_cost_of_yes[choice];
    // A choice with an infinite cost is forced, so it outweighs the largest finite one.
    const double size = std::isinf(cost) ? 10 * kMostCost : std::fmin(std::abs(cost), kMostCost);
    connect(cost > 0 ? choice : source, cost > 0 ? sink : choice, std::llround(kUnits * size));
  }
  for (const auto& [if_yes, then_yes] : choices.implications) connect(if_yes, then_yes, kForbidden);
  std::vector<boost::default_color_type> sides(sink + 1);
  const auto numbers = boost::get(boost::vertex_index, network);
  boost::boykov_kolmogorov_max_flow(
      network, boost::get(&Arc::capacity, network), boost::get(&Arc::residual, network),
      boost::get(&Arc::reverse, network), boost::make_iterator_property_map(sides.begin(), numbers),
      numbers, source, sink);
  std::vector<bool> answers(source);
  for (size_t choice = 0; choice < source; ++choice)
    answers[choice] = sides[choice] != boost::white_color;
  return answers;
}

}  // namespace onnxq
