// The little plane geometry that regions of text need.
#pragma once

#include "labels/label.h"

namespace onnxq {

using Polygon = std::vector<Point>;

double polygon_area(const Polygon& polygon);

/// Of the part of `any` that lies in the rectangle, whose corners go round as `corners` gives them.
double common_area(Polygon any, const Polygon& rectangle);

struct Rectangle {
  Point along{1, 0};  ///< The direction of one side, of length 1.
  Point least{};      ///< Along that side and across it.
  Point most{};

  double side(size_t axis) const { return most[axis] - least[axis]; }
  Point turned(const Point& point) const;
  /// With each side moved out by `margin`.
  Polygon corners(double margin = 0) const;
};

/// The smallest that holds all `points`, of which there must be one.
Rectangle smallest_rectangle(Polygon points);

}  // namespace onnxq
