#ifndef SCONCE_TRAINER_STEP_LOSS_MEAN_H_
#define SCONCE_TRAINER_STEP_LOSS_MEAN_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "sconce/checkpoint/state.h"
#include "sconce/modules/model.h"

namespace sconce::internal {

// The weighted mean of the training loss. Adding a step costs no tensor
// operation and no wait: the values stay on their device until they are needed,
// and are then summed one by one, so the result does not depend on when.
class LossMean {
 public:
  struct NonFinite {
    std::int64_t step = 0;
    double value = 0;
  };

  // `samples` is the weight of a loss that has none.
  void Add(Loss loss, std::int64_t samples, std::int64_t step);

  // The first loss that was NaN or infinite. Waits for the device.
  std::optional<NonFinite> FirstNonFinite();

  // The mean since the last call, if there was a loss. Waits for the device.
  std::optional<double> Take();

  void DeclareState(StateRegistry state);

 private:
  struct Pending {
    Loss loss;
    std::int64_t samples = 0;
    std::int64_t step = 0;
  };

  void Fold();

  std::vector<Pending> pending_;
  double weighted_sum_ = 0;
  double total_weight_ = 0;
  std::optional<NonFinite> first_non_finite_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STEP_LOSS_MEAN_H_
