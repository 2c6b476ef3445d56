// Work on all gradients at once. Nothing here waits for the device in a step
// that is not logged, unless a gradient is sparse.

#ifndef SCONCE_TRAINER_OPTIM_GRADIENTS_H_
#define SCONCE_TRAINER_OPTIM_GRADIENTS_H_

#include <cstdint>
#include <vector>

#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/state.h"

namespace sconce::internal {

// Returns the real numbers of the gradients that `parameters` have, to be read
// or changed in place. A sparse one is coalesced, and gives only its values.
std::vector<at::Tensor> GradientValues(const TensorDict& parameters);

void ClipByNorm(const std::vector<at::Tensor>& gradients, double max_norm);
// Does the same, for the joint `norm` that they have.
void ClipToNorm(const std::vector<at::Tensor>& gradients,
                const at::Tensor& norm, double max_norm);
void ClipByValue(const std::vector<at::Tensor>& gradients, double max_value);

// Returns the p-norm of each gradient that `parameters` have.
TensorDict GradientNorms(const TensorDict& parameters, double p);
at::Tensor TotalNorm(const TensorDict& norms, double p);

// Logs "grad_P_norm/NAME" for each and "grad_P_norm_total", as Lightning does,
// with `suffix` after the last.
void LogGradientNorms(const TensorDict& norms, double p,
                      const std::string& suffix);

// Keeps float16 gradients from vanishing, as PyTorch's GradScaler does. Its
// state follows the loss to its device.
class LossScaler {
 public:
  LossScaler();

  at::Tensor Scale(const at::Tensor& loss);

  // Divides by the scale. Returns a float that is 1 if a gradient overflowed,
  // and the update must be skipped. Adjust obeys a change to the step's first.
  at::Tensor Unscale(const std::vector<at::Tensor>& gradients);

  // Call it once a step. It logs "loss_scale", and throws once it has seen that
  // no scale helps.
  void Adjust();

  void DeclareState(StateRegistry state);

 private:
  void MoveTo(at::Device device);

  at::Tensor scale_;
  at::Tensor clean_steps_;
  // Undefined until the step's first Unscale.
  at::Tensor overflowed_;
  std::int64_t unchecked_steps_ = 0;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIM_GRADIENTS_H_
