#include <type_traits>

#include "sconce/modules/configurable.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/device/skips_on_device.h"
#include "sconce/trainer/optim/adam.pb.h"
#include "sconce/trainer/optim/adam_step.h"
#include "sconce/trainer/optim/optimizer.h"

namespace sconce {
namespace {

template <typename ConfigProto>
class Adam : public Optimizer,
             public ElementwiseOptimizer,
             public internal::SkipsOnDevice,
             public Configurable<ConfigProto> {
 public:
  explicit Adam(const ConfigProto& config)
      : Optimizer({config.lr(), config.weight_decay()}, config.beta1()),
        Configurable<ConfigProto>(config) {}

 private:
  TensorDict InitialState(const at::Tensor& parameter) const override {
    return internal::InitialAdamState(parameter);
  }

  void Update(const Bucket& bucket, Rates rates) override {
    if (bucket.parameters.front().is_complex()) {
      Update(ViewAsReal(bucket), rates);
      return;
    }
    internal::StepAdam({.parameters = bucket.parameters,
                        .gradients = bucket.gradients,
                        .means = bucket.state[0],
                        .squares = bucket.state[1],
                        .steps = bucket.state[2],
                        .lr = rates.lr,
                        .beta1 = momentum(),
                        .beta2 = this->config().beta2(),
                        .eps = this->config().eps(),
                        .weight_decay = rates.weight_decay,
                        .decoupled = std::is_same_v<ConfigProto, AdamWConfig>},
                       skip_flag());
  }
};
SCONCE_REGISTER(Optimizer, Adam<AdamConfig>);
SCONCE_REGISTER(Optimizer, Adam<AdamWConfig>);

}  // namespace
}  // namespace sconce
