// The base classes of the NeRF's three slots.

#ifndef SCONCE_EXAMPLES_NERF_PARTS_H_
#define SCONCE_EXAMPLES_NERF_PARTS_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>

#include "sconce/modules/module.h"

namespace sconce::examples {

// The scene lies in the unit ball, and the cameras stand this far from its
// centre.
inline constexpr double kCameraDistance = 3;

class Geometry : public Module {
 public:
  // Maps [..., 3] points to their density, and then their features.
  virtual at::Tensor forward(const at::Tensor& points) = 0;
  virtual std::int64_t features() const = 0;
};

class Material : public Module {
 public:
  // A constructor gets the number of features after its config.
  using Context = std::int64_t;

  virtual at::Tensor forward(const at::Tensor& features,
                             const at::Tensor& directions) = 0;
};

class Renderer : public Object {
 public:
  // Maps points, and the directions from which they are seen, to a density and
  // a colour.
  using Field = std::function<at::Tensor(const at::Tensor&, const at::Tensor&)>;

  // Maps [rays, 6] origins and directions to [rays, 3] colours.
  virtual at::Tensor Render(const at::Tensor& rays, const Field& field,
                            bool training) = 0;
};

}  // namespace sconce::examples

#endif  // SCONCE_EXAMPLES_NERF_PARTS_H_
