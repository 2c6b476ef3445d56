// Two optimizers and a step of its own, in the trainer's loop.

#include <cstdint>
#include <memory>
#include <vector>

#include "sconce/examples/gan/gan.pb.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/model.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/custom_step.h"

namespace sconce::examples {
namespace {

std::shared_ptr<Sequential> Mlp(std::int64_t in, std::int64_t hidden,
                                std::int64_t out) {
  namespace nn = torch::nn;
  const auto leaky = [] {
    return nn::LeakyReLU(nn::LeakyReLUOptions().negative_slope(0.2));
  };
  return std::make_shared<Sequential>(nn::Linear(in, hidden), leaky(),
                                      nn::Linear(hidden, hidden), leaky(),
                                      nn::Linear(hidden, out));
}

class Gan : public Model, public CustomStep {
 public:
  using Config = GanConfig;

  Gan(const Config& config, const DataSpec& data)
      : noise_(config.noise()),
        generator_(AddChild("generator",
                            Mlp(noise_, config.hidden(), data.input_size()))),
        discriminator_(AddChild("discriminator",
                                Mlp(data.input_size(), config.hidden(), 1))) {}

  // Makes as many samples as the batch has.
  TensorDict forward(const TensorDict& batch) override {
    const at::Tensor& real = batch.at("input");
    const at::Tensor noise = at::randn({real.size(0), noise_}, real.options());
    return {{"fake", generator_(noise).sigmoid().view_as(real)}};
  }

  // The generator's: it wants its samples taken for real ones.
  Loss ComputeLoss(const TensorDict& /*batch*/,
                   const TensorDict& outputs) override {
    return {.value = at::softplus(-Realness(outputs.at("fake"))).mean()};
  }

  Loss TrainStep(Updater& updater) override {
    const Loss loss =
        updater.Minimize("discriminator", [&](const TensorDict& batch) -> Loss {
          const at::Tensor fake = forward(batch).at("fake").detach();
          return {.value = (at::softplus(-Realness(batch.at("input"))) +
                            at::softplus(Realness(fake)))
                               .mean()};
        });
    logger().Scalar("discriminator_loss", loss.value);
    return updater.Minimize(kMainOptimizer, [&](const TensorDict& batch) {
      return ComputeLoss(batch, forward(batch));
    });
  }

  // A GAN's loss says little, so this is the energy distance between the real
  // and the generated samples: near 0 only if they are distributed alike.
  TensorDict ComputeMetrics(const TensorDict& batch,
                            const TensorDict& outputs) override {
    const at::Tensor& fake = outputs.at("fake");
    if (fake.dim() == 4)
      logger().Image("samples", [&] {
        return at::cat(fake.slice(0, 0, 16).unbind(), -1);
      });
    const auto apart = [](const at::Tensor& a, const at::Tensor& b) {
      return at::cdist(a.flatten(1), b.flatten(1).to(a)).mean();
    };
    const at::Tensor& real = batch.at("input");
    return {{"distance", 2 * apart(real, fake) - apart(real, real) -
                             apart(fake.to(real), fake)}};
  }

 private:
  at::Tensor Realness(const at::Tensor& samples) {
    return discriminator_(samples.flatten(1) * 2 - 1);
  }

  std::int64_t noise_;
  Child<Sequential> generator_;
  Child<Sequential> discriminator_;
};

SCONCE_REGISTER(Model, Gan);

}  // namespace
}  // namespace sconce::examples
