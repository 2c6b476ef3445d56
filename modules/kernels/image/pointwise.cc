#include <algorithm>
#include <cstdint>

#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/image/method.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/scratch.h"

namespace sconce::internal::kernels {
namespace {

thread_local Scratch scratch;

bool SkipsPixels(const Geometry& geometry) {
  return geometry.output_pixels() < geometry.input_pixels();
}

// Calls `body` with the offset of each input pixel, and its offset among those
// that are read, or -1.
template <typename Body>
void ForEachPixel(const Geometry& geometry, const Body& body) {
  const Axis& rows = geometry.rows;
  const Axis& columns = geometry.columns;
  ParallelFor(geometry.images * rows.size,
              RowsPerThread(columns.size * geometry.inputs),
              [&](std::int64_t begin, std::int64_t end) {
                for (std::int64_t line = begin; line < end; ++line) {
                  const std::int64_t row = line % rows.size;
                  std::int64_t next =
                      (line / rows.size * rows.outputs() + row / rows.stride) *
                      columns.outputs();
                  for (std::int64_t column = 0; column < columns.size;
                       ++column) {
                    const bool is_read =
                        row % rows.stride == 0 && column % columns.stride == 0;
                    body((line * columns.size + column) * geometry.inputs,
                         is_read ? next++ * geometry.inputs : -1);
                  }
                }
              });
}

Matrix PixelsRead(const Geometry& geometry, const float* input) {
  if (!SkipsPixels(geometry)) return {input, geometry.inputs};
  float* const read =
      scratch.Floats(geometry.output_pixels() * geometry.inputs);
  ForEachPixel(geometry, [&](std::int64_t from, std::int64_t to) {
    if (to >= 0) std::copy_n(input + from, geometry.inputs, read + to);
  });
  return {read, geometry.inputs};
}

void Convolve(const Geometry& geometry, const float* input, const float* weight,
              const float* bias, float* result) {
  Multiply({.rows = geometry.output_pixels(),
            .columns = geometry.outputs,
            .depth = geometry.inputs,
            .a = PixelsRead(geometry, input),
            .b = {weight, 1, geometry.inputs},
            .c = result,
            .c_stride = geometry.outputs,
            .bias = bias});
}

void InputGradient(const Geometry& geometry, const float* gradient,
                   const float* weight, float* result) {
  float* const read =
      SkipsPixels(geometry)
          ? scratch.Floats(geometry.output_pixels() * geometry.inputs)
          : result;
  Multiply({.rows = geometry.output_pixels(),
            .columns = geometry.inputs,
            .depth = geometry.outputs,
            .a = {gradient, geometry.outputs},
            .b = {weight, geometry.inputs},
            .c = read,
            .c_stride = geometry.inputs});
  if (read == result) return;
  ForEachPixel(geometry, [&](std::int64_t to, std::int64_t from) {
    if (from >= 0) {
      std::copy_n(read + from, geometry.inputs, result + to);
    } else {
      std::fill_n(result + to, geometry.inputs, 0.0f);
    }
  });
}

void WeightGradient(const Geometry& geometry, const float* gradient,
                    const float* input, float* result) {
  MultiplyDeep({.rows = geometry.outputs,
                .columns = geometry.inputs,
                .depth = geometry.output_pixels(),
                .a = {gradient, 1, geometry.outputs},
                .b = PixelsRead(geometry, input),
                .c = result,
                .c_stride = geometry.inputs});
}

}  // namespace

const Method kPointwise = {Convolve, InputGradient, WeightGradient};

}  // namespace sconce::internal::kernels
