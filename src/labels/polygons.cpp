#include "labels/polygons.h"

#include <algorithm>
#include <cmath>

namespace onnxq {
namespace {

/// Positive if `point` lies to the left of the line from `a` to `b`.
double side_of(const Point& a, const Point& b, const Point& point) {
  return (b[0] - a[0]) * (point[1] - a[1]) - (b[1] - a[1]) * (point[0] - a[0]);
}

/// Andrew's monotone chain.
Polygon convex_hull(Polygon points) {
  std::ranges::sort(points);
  Polygon hull;
  for (int half = 0; half < 2; ++half) {
    const size_t start = hull.size();
    for (const Point& point : points) {
      while (hull.size() >= start + 2 && side_of(hull[hull.size() - 2], hull.back(), point) <= 0)
        hull.pop_back();
      hull.push_back(point);
    }
    hull.pop_back();
    std::ranges::reverse(points);
  }
  return hull;
}

}  // namespace

double polygon_area(const Polygon& polygon) {
  double twice = 0;
  for (size_t i = 2; i < polygon.size(); ++i)
    twice += side_of(polygon[0], polygon[i - 1], polygon[i]);
  return std::abs(twice) / 2;
}

/// Sutherland and Hodgman's clipping, by one side after another.
double common_area(Polygon any, const Polygon& rectangle) {
  for (size_t side = 0; side < rectangle.size(); ++side) {
    const Point& from = rectangle[side];
    const Point& to = rectangle[(side + 1) % rectangle.size()];
    Polygon kept;
    for (size_t i = 0; i < any.size(); ++i) {
      const Point& a = any[i];
      const Point& b = any[(i + 1) % any.size()];
      const double first = side_of(from, to, a);
      const double second = side_of(from, to, b);
      if (first >= 0) kept.push_back(a);
      if ((first >= 0) == (second >= 0)) continue;
      const double share = first / (first - second);
      kept.push_back({std::lerp(a[0], b[0], share), std::lerp(a[1], b[1], share)});
    }
    any = std::move(kept);
  }
  return polygon_area(any);
}

Point Rectangle::turned(const Point& point) const {
  return {point[0] * along[0] + point[1] * along[1], point[1] * along[0] - point[0] * along[1]};
}

Polygon Rectangle::corners(double margin) const {
  const auto at = [&](double u, double v) {
    return Point{u * along[0] - v * along[1], u * along[1] + v * along[0]};
  };
  return {at(least[0] - margin, least[1] - margin), at(most[0] + margin, least[1] - margin),
          at(most[0] + margin, most[1] + margin), at(least[0] - margin, most[1] + margin)};
}

/// One side of the smallest rectangle lies on an edge of the hull.
Rectangle smallest_rectangle(Polygon points) {
  Rectangle best{.least = points[0], .most = points[0]};
  const Polygon hull = convex_hull(std::move(points));
  double least_area = INFINITY;
  for (size_t i = 0; i < hull.size(); ++i) {
    const Point& next = hull[(i + 1) % hull.size()];
    const double length = std::hypot(next[0] - hull[i][0], next[1] - hull[i][1]);
    if (length == 0) continue;
    Rectangle box{.along = {(next[0] - hull[i][0]) / length, (next[1] - hull[i][1]) / length}};
    box.least = box.most = box.turned(next);
    for (const Point& point : hull) {
      const Point place = box.turned(point);
      box.least = {std::min(box.least[0], place[0]), std::min(box.least[1], place[1])};
      box.most = {std::max(box.most[0], place[0]), std::max(box.most[1], place[1])};
    }
    if (box.side(0) * box.side(1) >= least_area) continue;
    least_area = box.side(0) * box.side(1);
    best = box;
  }
  return best;
}

}  // namespace onnxq
