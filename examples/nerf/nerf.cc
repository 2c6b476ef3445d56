#include <memory>

#include "sconce/base/status.h"
#include "sconce/examples/nerf/nerf.pb.h"
#include "sconce/examples/nerf/parts.h"
#include "sconce/modules/build.h"
#include "sconce/modules/model.h"
#include "sconce/registry/registry.h"

namespace sconce::examples {
namespace {

// "input" holds rays, as [rays, 6] or as [views, rows, columns, 6].
class Nerf : public Model {
 public:
  using Config = NerfConfig;

  explicit Nerf(const Config& config) {
    geometry_ =
        AddChild("geometry", OrThrow(BuildModule<Geometry>(config.geometry())));
    material_ =
        AddChild("material", OrThrow(BuildModule<Material>(
                                 config.material(), geometry_->features())));
    renderer_ = AddObject(
        "renderer",
        OrThrow(Registry<Renderer>::Global().Create(config.renderer())));
  }

  TensorDict forward(const TensorDict& batch) override {
    const at::Tensor& rays = batch.at("input");
    const auto field = [this](const at::Tensor& points,
                              const at::Tensor& directions) {
      const at::Tensor values = geometry_(points);
      const at::Tensor density =
          (values.slice(-1, 0, 1) - 1).clamp_max(8).exp();
      return at::cat({density, material_(values.slice(-1, 1), directions)}, -1);
    };
    const at::Tensor colours =
        renderer_->Render(rays.flatten(0, -2), field, is_training());
    return {{"colours", colours.view_as(rays.slice(-1, 0, 3))}};
  }

  Loss ComputeLoss(const TensorDict& batch,
                   const TensorDict& outputs) override {
    return {.value = at::mse_loss(outputs.at("colours"), batch.at("target"))};
  }

  TensorDict ComputeMetrics(const TensorDict& batch,
                            const TensorDict& outputs) override {
    const at::Tensor& colours = outputs.at("colours");
    if (colours.dim() != 4) return {};
    const at::Tensor& target = batch.at("target");
    logger().Image("view",
                   at::cat({colours[0], target[0]}, 1).permute({2, 0, 1}));
    return {
        {"psnr",
         -10 * (colours - target).square().flatten(1).mean(1).log10().mean()}};
  }

 private:
  Child<Geometry> geometry_;
  Child<Material> material_;
  std::shared_ptr<Renderer> renderer_;
};

SCONCE_REGISTER(Model, Nerf);

}  // namespace

}  // namespace sconce::examples
