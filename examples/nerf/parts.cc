#include "sconce/examples/nerf/parts.h"

#include <cstdint>
#include <memory>
#include <numbers>

#include "sconce/examples/nerf/nerf.pb.h"
#include "sconce/modules/configurable.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/scheduled_value.h"
#include "sconce/modules/trained_steps.h"
#include "sconce/registry/registry.h"

namespace sconce::examples {
namespace {

namespace nn = torch::nn;

class FourierMlp : public Geometry, public Configurable<FourierMlpConfig> {
 public:
  explicit FourierMlp(const Config& config)
      : Configurable(config),
        steps_(AddChild("steps", std::make_shared<TrainedSteps>())),
        mlp_(AddChild(
            "mlp",
            std::make_shared<Sequential>(
                nn::Linear(3 + 6 * config.frequencies(), config.width()),
                nn::ReLU(), nn::Linear(config.width(), config.width()),
                nn::ReLU(), nn::Linear(config.width(), 1 + config.width())))) {}

  void UpdateStep(std::int64_t epoch, std::int64_t /*global_step*/,
                  bool /*on_load_weights*/) override {
    open_ = ValueAt(config().open(), epoch, steps_->count(),
                    config().frequencies());
  }

  at::Tensor forward(const at::Tensor& points) override {
    logger().Scalar("open_frequencies", open_);
    const at::Tensor levels =
        at::arange(config().frequencies(), points.options());
    const at::Tensor angles =
        points.unsqueeze(-1) * (std::numbers::pi * levels.exp2());
    const at::Tensor gates = (open_ - levels).clamp(0, 1);
    return mlp_(at::cat({points, (angles.sin() * gates).flatten(-2),
                         (angles.cos() * gates).flatten(-2)},
                        -1));
  }

  std::int64_t features() const override { return config().width(); }

 private:
  Child<TrainedSteps> steps_;
  Child<Sequential> mlp_;
  double open_ = 0;
};

class Diffuse : public Material {
 public:
  using Config = DiffuseConfig;

  Diffuse(const Config& /*config*/, std::int64_t features)
      : colour_(AddChild("colour", nn::Linear(features, 3))) {}

  at::Tensor forward(const at::Tensor& features,
                     const at::Tensor& /*directions*/) override {
    return colour_(features).sigmoid();
  }

 private:
  Child<nn::LinearImpl> colour_;
};

class Glossy : public Material {
 public:
  using Config = GlossyConfig;

  Glossy(const Config& config, std::int64_t features)
      : mlp_(AddChild("mlp", std::make_shared<Sequential>(
                                 nn::Linear(features + 3, config.width()),
                                 nn::ReLU(), nn::Linear(config.width(), 3)))) {}

  at::Tensor forward(const at::Tensor& features,
                     const at::Tensor& directions) override {
    return mlp_(at::cat({features, directions}, -1)).sigmoid();
  }

 private:
  Child<Sequential> mlp_;
};

class Volume : public Renderer, public Configurable<VolumeConfig> {
 public:
  using Configurable::Configurable;

  at::Tensor Render(const at::Tensor& rays, const Field& field,
                    bool training) override {
    const std::int64_t count = config().samples();
    const double spacing = 2.0 / static_cast<double>(count);
    const at::Tensor shifts =
        training ? at::rand({rays.size(0), count}, rays.options())
                 : at::full({rays.size(0), count}, 0.5, rays.options());
    const at::Tensor depths =
        kCameraDistance - 1 +
        (at::arange(count, rays.options()) + shifts) * spacing;
    const at::Tensor directions =
        rays.slice(1, 3).unsqueeze(1).expand({-1, count, -1});
    const at::Tensor values = field(
        rays.slice(1, 0, 3).unsqueeze(1) + depths.unsqueeze(2) * directions,
        directions);
    const at::Tensor thickness = values.select(2, 0) * spacing;
    const at::Tensor weights =
        (thickness - thickness.cumsum(1)).exp() * (1 - (-thickness).exp());
    return 1 + (weights.unsqueeze(2) * (values.slice(2, 1) - 1)).sum(1);
  }
};

SCONCE_REGISTER(Geometry, FourierMlp);
SCONCE_REGISTER(Material, Diffuse);
SCONCE_REGISTER(Material, Glossy);
SCONCE_REGISTER(Renderer, Volume);

}  // namespace

}  // namespace sconce::examples
