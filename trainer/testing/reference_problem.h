// A problem without randomness, which tools/reference/check_training.py solves
// with PyTorch's optimizers too.

#ifndef SCONCE_TRAINER_TESTING_REFERENCE_PROBLEM_H_
#define SCONCE_TRAINER_TESTING_REFERENCE_PROBLEM_H_

#include <ATen/ATen.h>

#include <cstdint>
#include <memory>
#include <string>

#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/learner.h"

namespace sconce::internal {

// It has a sparse embedding, a matrix, a vector and complex numbers.
class ReferenceProblem : public Model {
 public:
  // Returns the weights after ten steps, as one real vector.
  static at::Tensor Solve(const std::string& optimizer, double clip_val) {
    const auto model = std::make_shared<ReferenceProblem>();
    const auto learner = OrThrow(Learner::Create(
        model, {.optimizer = OrThrow(ParseConfig<OptimizerConfig>(optimizer)),
                .gradient_clip_val = clip_val}));
    for (std::int64_t step = 0; step < 10; ++step) {
      const std::int64_t i = learner->optimizer().needs_closure() ? 0 : step;
      learner->Step({{"rows", at::tensor({i, 2 * i + 1, i}) % 6}}, 0, step);
    }
    return at::cat({model->table_.flatten(), model->matrix_.flatten(),
                    model->bias_, at::view_as_real(model->wave_).flatten()})
        .detach();
  }

  TensorDict forward(const TensorDict& batch) override {
    const at::Tensor rows =
        at::embedding(table_, batch.at("rows"), /*padding_idx=*/-1,
                      /*scale_grad_by_freq=*/false, /*sparse=*/true);
    return {{"output", at::linear(rows, matrix_, bias_).tanh()}};
  }

  Loss ComputeLoss(const TensorDict& /*batch*/,
                   const TensorDict& outputs) override {
    const at::Tensor miss = wave_ * wave_ - c10::complex<double>(1, 2);
    return {.value = (outputs.at("output") - 0.5).square().mean() +
                     miss.abs().square().mean()};
  }

 private:
  static at::Tensor Sines(std::int64_t rows, std::int64_t columns) {
    const at::Tensor counts = at::arange(1, rows * columns + 1, at::kDouble);
    return counts.square().sin().view({rows, columns}).clone();
  }

  at::Tensor table_ = register_parameter("table", Sines(6, 3));
  at::Tensor matrix_ = register_parameter("matrix", Sines(5, 3));
  at::Tensor bias_ = register_parameter("bias", Sines(5, 1).flatten().clone());
  at::Tensor wave_ =
      register_parameter("wave", at::view_as_complex(Sines(4, 2)).clone());
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_TESTING_REFERENCE_PROBLEM_H_
