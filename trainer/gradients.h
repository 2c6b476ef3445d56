// Work on all gradients at once. Nothing here waits for the device, but for
// LossScaler::Unscale.

#ifndef SCONCE_TRAINER_GRADIENTS_H_
#define SCONCE_TRAINER_GRADIENTS_H_

#include <cstdint>
#include <vector>

#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/state.h"

namespace sconce::internal {

// The gradients that `parameters` have, which are made dense first.
std::vector<at::Tensor> DenseGradients(const TensorDict& parameters);

void ClipByNorm(const std::vector<at::Tensor>& gradients, double max_norm);
void ClipByValue(const std::vector<at::Tensor>& gradients, double max_value);

// Logs "grad_P_norm/NAME" for each and "grad_P_norm_total", as Lightning does,
// with `suffix` after the last.
void LogGradientNorms(const TensorDict& parameters, double p,
                      const std::string& suffix);

// Keeps float16 gradients from vanishing, as PyTorch's GradScaler does.
class LossScaler {
 public:
  double scale() const { return scale_; }

  // Divides by the scale. False if a gradient overflowed: skip the update then.
  bool Unscale(const std::vector<at::Tensor>& gradients);

  // Call it once a step.
  void Adjust();

  void DeclareState(StateRegistry state);

 private:
  double scale_ = 65536;
  std::int64_t clean_steps_ = 0;
  bool overflowed_ = false;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_GRADIENTS_H_
