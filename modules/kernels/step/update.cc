#include "sconce/modules/kernels/step/update.h"

#include <c10/util/SmallVector.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <numeric>

#include "absl/functional/function_ref.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/replacement.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

bool CanSweep(std::initializer_list<at::TensorList> lists) {
  for (const at::TensorList list : lists) {
    for (const at::Tensor& tensor : list) {
      if (!IsPlain(tensor) || !tensor.is_non_overlapping_and_dense())
        return false;
    }
  }
  return true;
}

int TasksToSweep(at::TensorList tensors) {
  constexpr std::int64_t kElementsPerThread = 16384;
  std::int64_t elements = 0;
  for (const at::Tensor& tensor : tensors) elements += tensor.numel();
  return TasksFor(elements, kElementsPerThread);
}

// Each task takes its share of every tensor. That is the part that it is most
// likely to have in its cache, and tensors over the same memory cannot race.
void Sweep(at::TensorList tensors, int tasks,
           absl::FunctionRef<void(int, std::size_t, Range)> body) {
  constexpr std::int64_t kUnit = 256;
  RunTasks(tasks, [&](int task) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const Range share = ShareOf(tensors[i].numel(), task, tasks, kUnit);
      if (share.size() > 0) body(task, i, share);
    }
  });
}

// Memory that is copied on writing gets its copy here, on one thread. Versions
// stay, as with ATen's fused optimizers.
void PrepareToWrite(at::TensorList tensors) {
  for (const at::Tensor& tensor : tensors) tensor.mutable_data_ptr();
}

template <typename Lanes>
SCONCE_INLINE inline bool AnyOf(Lanes lanes) {
  return __builtin_reduce_or(
      __builtin_convertvector(lanes, Vector<bool, kLanes<Lanes>>));
}

void AdamOnShare(const AdamStep& step, std::size_t index, Range share) {
  const double count = *Read(step.steps[index]);
  const float rate = step.lr / (1 - std::pow(step.beta1, count));
  const float unbias = 1 / std::sqrt(1 - std::pow(step.beta2, count));
  const float shrink = step.decoupled ? 1 - step.lr * step.weight_decay : 1;
  const float decay = step.decoupled ? 0 : step.weight_decay;
  const float new_mean = 1 - step.beta1;
  const float old_square = step.beta2;
  const float new_square = 1 - step.beta2;
  const float eps = step.eps;
  float* const values = Write(step.parameters[index]) + share.begin;
  const float* const gradients = Read(step.gradients[index]) + share.begin;
  float* const means = Write(step.means[index]) + share.begin;
  float* const squares = Write(step.squares[index]) + share.begin;
  // Most rows of a large embedding have never had a gradient, and only shrink.
  const bool spares_zeros =
      eps > 0 && step.parameters[index].numel() >= 1 << 22;
  Vectorized([=]<typename V>() SCONCE_INLINE {
    ForEachVector<V>(
        share.size(), [&](std::int64_t i, auto part) SCONCE_INLINE {
          const V value = part.Load(values + i);
          V gradient = part.Load(gradients + i);
          if (decay != 0) gradient += decay * value;
          V mean = part.Load(means + i);
          V square = part.Load(squares + i);
          if (spares_zeros &&
              !AnyOf((gradient != 0) | (mean != 0) | (square != 0))) {
            part.Store(values + i, shrink * value);
            return;
          }
          mean += new_mean * (gradient - mean);
          square = old_square * square + new_square * gradient * gradient;
          const V size = __builtin_elementwise_sqrt(square) * unbias + eps;
          part.Store(means + i, mean);
          part.Store(squares + i, square);
          part.Store(values + i, shrink * value - rate * mean / size);
        });
  });
}

void SgdOnShare(const SgdStep& step, std::size_t index, Range share) {
  const float rate = step.lr;
  const float momentum = step.momentum;
  const float decay = step.weight_decay;
  const bool nesterov = step.nesterov;
  float* const values = Write(step.parameters[index]) + share.begin;
  const float* const gradients = Read(step.gradients[index]) + share.begin;
  float* const velocities = step.velocities.empty()
                                ? nullptr
                                : Write(step.velocities[index]) + share.begin;
  Vectorized([=]<typename V>() SCONCE_INLINE {
    ForEachVector<V>(
        share.size(), [&](std::int64_t i, auto part) SCONCE_INLINE {
          const V value = part.Load(values + i);
          V change = part.Load(gradients + i);
          if (decay != 0) change += decay * value;
          if (velocities != nullptr) {
            const V velocity = momentum * part.Load(velocities + i) + change;
            part.Store(velocities + i, velocity);
            change = nesterov ? change + momentum * velocity : velocity;
          }
          part.Store(values + i, value - rate * change);
        });
  });
}

double SumOfSquares(const float* values, std::int64_t count) {
  // Short sums of floats keep the rounding errors small.
  constexpr std::int64_t kBlock = 512;
  double total = 0;
  Vectorized([=, &total]<typename V>() SCONCE_INLINE {
    for (std::int64_t first = 0; first < count; first += kBlock) {
      V sum = 0.0f;
      ForEachVector<V>(std::min(kBlock, count - first),
                       [&](std::int64_t i, auto part) SCONCE_INLINE {
                         const V value = part.Load(values + first + i);
                         sum += value * value;
                       });
      total += SumOfLanes(sum);
    }
  });
  return total;
}

void Scale(float* values, std::int64_t count, float factor) {
  Vectorized([=]<typename V>() SCONCE_INLINE {
    ForEachVector<V>(count, [&](std::int64_t i, auto part) SCONCE_INLINE {
      part.Store(values + i, factor * part.Load(values + i));
    });
  });
}

}  // namespace

bool TryAdam(const AdamStep& step) {
  if (!CanSweep({step.parameters, step.gradients, step.means, step.squares,
                 step.steps})) {
    return false;
  }
  for (const at::TensorList list : {step.parameters, step.means, step.squares})
    PrepareToWrite(list);
  Sweep(step.parameters, TasksToSweep(step.parameters),
        [&](int /*task*/, std::size_t index, Range share) {
          AdamOnShare(step, index, share);
        });
  return true;
}

bool TrySgd(const SgdStep& step) {
  if (!CanSweep({step.parameters, step.gradients, step.velocities}))
    return false;
  PrepareToWrite(step.parameters);
  PrepareToWrite(step.velocities);
  Sweep(step.parameters, TasksToSweep(step.parameters),
        [&](int /*task*/, std::size_t index, Range share) {
          SgdOnShare(step, index, share);
        });
  return true;
}

bool TryClipByNorm(at::TensorList gradients, double max_norm) {
  if (!CanSweep({gradients})) return false;
  const int tasks = TasksToSweep(gradients);
  c10::SmallVector<double, 16> sums(tasks);
  Sweep(gradients, tasks, [&](int task, std::size_t index, Range share) {
    sums[task] +=
        SumOfSquares(Read(gradients[index]) + share.begin, share.size());
  });
  const double norm = std::sqrt(std::accumulate(sums.begin(), sums.end(), 0.0));
  const float factor = max_norm / (norm + 1e-6);
  if (factor >= 1) return true;
  PrepareToWrite(gradients);
  Sweep(gradients, tasks, [&](int /*task*/, std::size_t index, Range share) {
    Scale(Write(gradients[index]) + share.begin, share.size(), factor);
  });
  return true;
}

}  // namespace sconce::internal::kernels
