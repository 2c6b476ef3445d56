// The passes of batch norm over a matrix with a column for each channel.

#ifndef SCONCE_MODULES_KERNELS_IMAGE_BATCH_NORM_ROWS_H_
#define SCONCE_MODULES_KERNELS_IMAGE_BATCH_NORM_ROWS_H_

#include <cstdint>
#include <vector>

#include "sconce/modules/kernels/epilogue.h"

namespace sconce::internal::kernels {

using Activation = Epilogue::Activation;

struct Moments {
  double mean = 0;
  // Of the deviations.
  double squares = 0;
};

struct GradientSums {
  double sum = 0;
  // Of the gradient times the deviation.
  double dot = 0;
};

// It stands for (x - mean) * slope + shift, with those three by channel.
struct Line {
  const float* means;
  const float* slopes;
  const float* shifts;
};

struct ChannelRows {
  std::vector<Moments> FindMoments() const;

  // Writes activation(line + addend). `addend` may be null.
  void Normalize(Line line, const float* addend, Activation activation,
                 float* result) const;

  // Takes `gradient` back through the activation of `line`, into `inner`, which
  // may be the same. If `result` is not null, it shows where ReLU was on.
  std::vector<GradientSums> SumGradient(const float* gradient, Line line,
                                        Activation activation,
                                        const float* result,
                                        float* inner) const;

  // Writes line + gradient * gain. `result` may be `gradient`.
  void InputGradient(Line line, const float* gradient, const float* gains,
                     float* result) const;

  const float* x;
  std::int64_t rows;
  std::int64_t channels;
};

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_IMAGE_BATCH_NORM_ROWS_H_
