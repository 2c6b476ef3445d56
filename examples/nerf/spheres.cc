#include <array>
#include <cmath>
#include <memory>
#include <numbers>
#include <vector>

#include "sconce/examples/nerf/nerf.pb.h"
#include "sconce/examples/nerf/parts.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/tensor_dataset.h"

namespace sconce::examples {
namespace {

at::Tensor Unit(const at::Tensor& vectors) {
  return vectors / vectors.norm(2, -1, /*keepdim=*/true);
}

// Returns [side, side, 6] rays of the nth camera on a spiral around the scene.
at::Tensor RaysOf(double view, int side) {
  const double turn =
      view * 2 * std::numbers::pi / (std::numbers::phi * std::numbers::phi);
  const at::Tensor back = Unit(
      torch::tensor({std::cos(turn), std::sin(turn), 0.6 * std::sin(view)}));
  const at::Tensor right =
      Unit(at::linalg_cross(torch::tensor({0.0, 0.0, 1.0}), back));
  const at::Tensor steps = at::linspace(-0.3, 0.3, side);
  const at::Tensor directions =
      Unit(steps.view({1, -1, 1}) * right -
           steps.view({-1, 1, 1}) * at::linalg_cross(back, right) - back);
  return at::cat({(kCameraDistance * back).expand_as(directions), directions},
                 -1);
}

at::Tensor Traced(const at::Tensor& rays) {
  // Each has its centre, its radius and its colour.
  constexpr std::array<std::array<float, 7>, 3> kSpheres = {
      {{0.3, 0.1, -0.1, 0.45, 0.9, 0.2, 0.1},
       {-0.45, -0.2, 0, 0.35, 0.1, 0.7, 0.3},
       {-0.1, 0.3, 0.5, 0.25, 0.2, 0.3, 0.9}}};
  const at::Tensor directions = rays.slice(-1, 3);
  at::Tensor colours = at::ones_like(directions);
  at::Tensor nearest = at::full_like(rays.slice(-1, 0, 1), 2 * kCameraDistance);
  for (const auto& numbers : kSpheres) {
    const at::Tensor sphere = at::tensor(at::ArrayRef<float>(numbers));
    const at::Tensor from = rays.slice(-1, 0, 3) - sphere.slice(0, 0, 3);
    const at::Tensor along = (from * directions).sum(-1, /*keepdim=*/true);
    // It is NaN for a ray that misses.
    const at::Tensor depth =
        -along - (along.square() - from.square().sum(-1, /*keepdim=*/true) +
                  sphere[3].square())
                     .sqrt();
    const at::Tensor normal = Unit(from + depth * directions);
    const at::Tensor stripes = 0.7 + 0.3 * (9 * normal.slice(-1, 2)).sin();
    const at::Tensor shine =
        0.3 * (normal * directions).sum(-1, /*keepdim=*/true).pow(8);
    colours =
        at::where(depth < nearest,
                  (sphere.slice(0, 4) * stripes + shine).clamp_max(1), colours);
    nearest = at::fmin(depth, nearest);
  }
  return colours;
}

std::shared_ptr<Dataset> Views(double first, int count, int side,
                               bool as_rays) {
  std::vector<at::Tensor> views;
  views.reserve(count);
  for (int i = 0; i < count; ++i) views.push_back(RaysOf(first + i, side));
  const at::Tensor rays =
      as_rays ? at::stack(views).flatten(0, -2) : at::stack(views);
  return std::make_shared<TensorDataset>(
      TensorDict{{"input", rays}, {"target", Traced(rays)}});
}

class Spheres : public DataModule {
 public:
  using Config = SpheresConfig;

  explicit Spheres(const Config& config)
      : DataModule(
            {.input_shape = {6}},
            {.train = Views(0, config.views(), config.side(), /*as_rays=*/true),
             .val = Views(0.3, 3, config.side(), /*as_rays=*/false),
             .test = Views(7.6, 3, config.side(), /*as_rays=*/false)}) {}
};

SCONCE_REGISTER(DataModule, Spheres);

}  // namespace

}  // namespace sconce::examples
