// Softmax with cross-entropy, for [rows, classes] logits and class indices.

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <string>

#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/replacement.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/simd.h"
#include "sconce/modules/kernels/vector_math.h"

namespace sconce::internal::kernels {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Writes each row's log-softmax, unless `logs` is null. Returns the sum of the
// rows' losses.
double SumLosses(const float* logits, const std::int64_t* targets,
                 std::int64_t ignored, Range rows, std::int64_t classes,
                 float* logs) {
  double total = 0;
  Vectorized([=, &total]<typename V>() SCONCE_INLINE {
    for (std::int64_t i = rows.begin; i < rows.end; ++i) {
      const float* const row = logits + i * classes;
      V largest = -kInfinity;
      ForEachVector<V>(classes, [&](std::int64_t j, auto part) SCONCE_INLINE {
        largest = Max(largest, part.Load(row + j, -kInfinity));
      });
      const float shift = MaxOfLanes(largest);
      V sum = 0.0f;
      ForEachVector<V>(classes, [&](std::int64_t j, auto part) SCONCE_INLINE {
        sum += ExpOfNonPositive(part.Load(row + j, -kInfinity) - shift);
      });
      const float log_sum = std::log(SumOfLanes(sum));
      if (targets[i] != ignored) total -= row[targets[i]] - shift - log_sum;
      if (logs == nullptr) continue;
      ForEachVector<V>(classes, [&](std::int64_t j, auto part) SCONCE_INLINE {
        part.Store(logs + i * classes + j,
                   part.Load(row + j) - shift - log_sum);
      });
    }
  });
  return total;
}

class CrossEntropyBackward : public KernelNode {
 public:
  enum : std::uint8_t { kLogs, kTargets };

  CrossEntropyBackward(std::int64_t ignored, std::int64_t divisor)
      : ignored_(ignored), divisor_(divisor) {}

  std::string name() const override { return "sconce::CrossEntropyBackward"; }

 private:
  Tensors Backward(const at::Tensor& gradient) override {
    const at::Tensor logs = Saved(kLogs);
    const at::Tensor targets = Dense(Saved(kTargets));
    const std::int64_t classes = logs.size(1);
    const at::Tensor result = NewFloats(logs.sizes());
    ParallelFor(
        logs.size(0), RowsPerThread(classes),
        [&](std::int64_t begin, std::int64_t end) {
          Vectorized([=, from = Read(logs), to = Write(result),
                      target = targets.const_data_ptr<std::int64_t>(),
                      ignored = ignored_,
                      scale = *Read(gradient) /
                              static_cast<float>(
                                  divisor_)]<typename V>() SCONCE_INLINE {
            for (std::int64_t i = begin; i < end; ++i) {
              const float factor = target[i] == ignored ? 0 : scale;
              const auto right = static_cast<int>(target[i]);
              ForEachVector<V>(
                  classes, [&](std::int64_t j, auto part) SCONCE_INLINE {
                    const V chance =
                        ExpOfNonPositive(part.Load(from + i * classes + j));
                    const Ints<V> is_right =
                        LaneNumbers<V>() + static_cast<int>(j) == right;
                    part.Store(to + i * classes + j,
                               (is_right ? chance - 1.0f : chance) * factor);
                  });
            }
          });
        });
    return {result};
  }

  // The log-softmax stands in for the logits, as it only shifts each row.
  Tensors StockBackward(const at::Tensor& gradient) override {
    return Differentiate({Saved(kLogs)}, gradient, [&](const Tensors& inputs) {
      return at::cross_entropy_loss(inputs[0], Saved(kTargets), {},
                                    at::Reduction::Sum, ignored_) /
             divisor_;
    });
  }

  std::int64_t ignored_;
  std::int64_t divisor_;
};

std::optional<at::Tensor> CrossEntropy(const at::Tensor& logits,
                                       const at::Tensor& target,
                                       const std::optional<at::Tensor>& weight,
                                       std::int64_t reduction,
                                       const c10::SymInt& ignore_index,
                                       double smoothing) {
  if (!IsPlain(logits) || !IsPlain(target, at::kLong) || logits.dim() != 2 ||
      target.dim() != 1 || target.size(0) != logits.size(0) ||
      logits.size(1) > std::numeric_limits<int>::max() ||
      (weight.has_value() && weight->defined()) || smoothing != 0 ||
      (reduction != at::Reduction::Mean && reduction != at::Reduction::Sum)) {
    return std::nullopt;
  }
  const std::int64_t rows = logits.size(0);
  const std::int64_t classes = logits.size(1);
  const std::int64_t ignored = ignore_index.expect_int();
  const at::Tensor dense_target = Dense(target);
  const auto* const targets = dense_target.const_data_ptr<std::int64_t>();
  std::int64_t counted = 0;
  for (const std::int64_t index : std::span(targets, rows)) {
    if (index == ignored) continue;
    if (index < 0 || index >= classes) return std::nullopt;
    ++counted;
  }
  if (counted == 0) return std::nullopt;

  const at::Tensor dense = Dense(logits);
  const at::Tensor logs =
      NeedsGradient({&logits}) ? NewFloats(logits.sizes()) : at::Tensor();
  const int tasks = TasksFor(rows, RowsPerThread(classes));
  c10::SmallVector<double, 16> sums(tasks);
  RunTasks(tasks, [&](int task) {
    sums[task] = SumLosses(Read(dense), targets, ignored,
                           ShareOf(rows, task, tasks), classes, Write(logs));
  });
  const std::int64_t divisor = reduction == at::Reduction::Mean ? counted : 1;
  at::Tensor loss = NewFloats({});
  *Write(loss) =
      static_cast<float>(std::accumulate(sums.begin(), sums.end(), 0.0) /
                         static_cast<double>(divisor));
  if (auto* node =
          Attach<CrossEntropyBackward>(loss, {&logits}, ignored, divisor)) {
    node->Save(logs);
    node->Save(target);
  }
  return loss;
}
const Replacement<at::_ops::cross_entropy_loss, CrossEntropy> kCrossEntropy;

}  // namespace
}  // namespace sconce::internal::kernels
