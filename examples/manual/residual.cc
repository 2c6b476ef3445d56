// A layer that holds another from its config, and changes with the step.

#include <cstdint>

#include "sconce/base/status.h"
#include "sconce/examples/manual/residual.pb.h"
#include "sconce/modules/build.h"
#include "sconce/modules/configurable.h"
#include "sconce/modules/layer.h"
#include "sconce/modules/scheduled_value.h"
#include "sconce/registry/registry.h"

class Residual : public sconce::Layer,
                 public sconce::Configurable<acme::ResidualConfig> {
 public:
  Residual(const Config& config, const sconce::LayerSizes& sizes)
      : Configurable(config) {
    auto branch = sconce::BuildModule<Layer>(config.branch(), sizes);
    branch_ = AddChild("branch", sconce::OrThrow(branch));
  }

  void UpdateStep(std::int64_t epoch, std::int64_t global_step,
                  bool /*on_load_weights*/) override {
    gain_ = sconce::ValueAt(config().gain(), epoch, global_step, 1);
  }

  at::Tensor forward(const at::Tensor& input) override {
    logger().Scalar("gain", gain_);
    return input + gain_ * branch_(input);
  }

 private:
  sconce::Child<Layer> branch_;
  double gain_ = 1;
};

SCONCE_REGISTER(sconce::Layer, Residual);
