#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/image/method.h"
#include "sconce/modules/kernels/image/tile.h"
#include "sconce/modules/kernels/image/winograd_transforms.h"
#include "sconce/modules/kernels/lookahead.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/scratch.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

constexpr std::int64_t kTile = 4;
// A thread takes so many at a time.
constexpr std::int64_t kMostTiles = 144;
constexpr std::int64_t kPlaces = std::int64_t{kSide} * kSide;

// It has a matrix for each place of a transformed tile.
struct Planes {
  // An odd number of cache lines keeps the planes from evicting each other.
  Planes(std::int64_t rows, std::int64_t columns, Scratch& scratch)
      : columns(columns),
        stride((PartsOf(rows * columns, kLine) | 1) * kLine),
        data(scratch.Floats(kPlaces * stride)) {}

  SCONCE_INLINE float* At(int i, int j) const {
    return data + (i * kSide + j) * stride;
  }
  float* At(std::int64_t place) const { return data + place * stride; }

  std::int64_t columns;
  std::int64_t stride;
  float* data;
};

struct Workspace {
  Scratch weights;
  Scratch sources;
  Scratch targets;
};
thread_local Workspace workspace;

// Channels-last images, whose tiles start `padding` pixels before the targets'.
template <typename Float>
struct Images {
  Float* data;
  std::int64_t height;
  std::int64_t width;
  std::int64_t channels;
  std::int64_t top_padding = 0;
  std::int64_t left_padding = 0;
};

// The tiles that cover the targets, and the threads that work on them.
class Tiling {
 public:
  Tiling(const Geometry& geometry, std::int64_t height, std::int64_t width)
      : down_(PartsOf(height, kTile)),
        across_(PartsOf(width, kTile)),
        count_(geometry.images * down_ * across_),
        tasks_(
            TasksFor(geometry.multiplications(), 8 * kConvolutionPerThread)) {}

  std::int64_t count() const { return count_; }

  // A thread with at least `ample` tiles keeps them in its own cache, as a
  // slice of its own. Otherwise there is one slice, whose every stage they
  // share.
  int Slices(std::int64_t ample) const {
    return count_ >= ample * tasks_ ? tasks_ : 1;
  }

  // Calls `body(slice, tiles, the tiling for that work)` for each round of each
  // slice, in order. A round's planes should stay in the cache.
  void ForEachRound(
      int slices,
      absl::FunctionRef<void(int, Range, const Tiling&)> body) const {
    Tiling inner = *this;
    if (slices > 1) inner.tasks_ = 1;
    RunTasks(slices, [&](int slice) {
      const Range own = ShareOf(count_, slice, slices);
      const std::int64_t round = RoundUp(
          PartsOf(own.size(), PartsOf(own.size(), kMostTiles * inner.tasks_)),
          kTileRows);
      for (std::int64_t first = own.begin; first < own.end; first += round)
        body(slice, {first, std::min(first + round, own.end)}, inner);
    });
  }

  // Calls `body` for each number below `count`, in parallel.
  void ForEach(std::int64_t count,
               absl::FunctionRef<void(std::int64_t)> body) const {
    ShareOut(count, tasks_, [&](Range some) {
      for (std::int64_t i = some.begin; i < some.end; ++i) body(i);
    });
  }

  // Returns the pixels of a tile's square, with `outside` for those past an
  // edge.
  template <int kSize, typename Float>
  std::array<std::array<Float*, kSize>, kSize> Pixels(
      std::int64_t tile, const Images<Float>& images, Float* outside) const {
    const std::int64_t image = tile / across_ / down_;
    std::array<std::array<Float*, kSize>, kSize> pixels;
    for (int i = 0; i < kSize; ++i) {
      const std::int64_t row =
          tile / across_ % down_ * kTile + i - images.top_padding;
      for (int j = 0; j < kSize; ++j) {
        const std::int64_t column =
            tile % across_ * kTile + j - images.left_padding;
        const bool is_inside = row >= 0 && row < images.height && column >= 0 &&
                               column < images.width;
        pixels[i][j] =
            is_inside
                ? images.data +
                      ((image * images.height + row) * images.width + column) *
                          images.channels
                : outside;
      }
    }
    return pixels;
  }

 private:
  std::int64_t down_;
  std::int64_t across_;
  std::int64_t count_;
  int tasks_;
};

// Writes a row of each plane for each of the `tiles`.
template <const auto& kTable>
void TransformTiles(const Tiling& tiling, Range tiles,
                    const Images<const float>& images, const Planes& planes) {
  const std::vector<float> zeros(images.channels);
  tiling.ForEach(tiles.size(), [&](std::int64_t row) {
    const auto pixels = tiling.Pixels<kTable[0].size()>(tiles.begin + row,
                                                        images, zeros.data());
    Vectorized([&pixels, planes, row]<typename V>() SCONCE_INLINE {
      ForEachVector<V>(
          planes.columns, [&](std::int64_t c, auto part) SCONCE_INLINE {
            Transform<kTable, V>(
                [&](int i, int j) SCONCE_INLINE {
                  __builtin_prefetch(pixels[i][j] + c + kTile * planes.columns);
                  return part.Load(pixels[i][j] + c);
                },
                [&](int i, int j, V value) SCONCE_INLINE {
                  part.Store(planes.At(i, j) + row * planes.columns + c, value);
                });
          });
    });
  });
}

void WriteTiles(const Tiling& tiling, Range tiles, const Planes& planes,
                const float* bias, const Images<float>& images) {
  tiling.ForEach(tiles.size(), [&](std::int64_t row) {
    thread_local Scratch unread;
    const auto pixels = tiling.Pixels<kTile>(tiles.begin + row, images,
                                             unread.Floats(images.channels));
    Vectorized([&pixels, planes, row, bias]<typename V>() SCONCE_INLINE {
      ForEachVector<V>(planes.columns, [&](std::int64_t c,
                                           auto part) SCONCE_INLINE {
        const V shift = bias == nullptr ? V(0.0f) : part.Load(bias + c);
        Transform<kToResult, V>(
            [&](int i, int j) SCONCE_INLINE {
              const float* const from =
                  planes.At(i, j) + row * planes.columns + c;
              __builtin_prefetch(from + 2 * kLine);
              return part.Load(from);
            },
            [&](int i, int j, V value)
                SCONCE_INLINE { part.Store(pixels[i][j] + c, value + shift); });
      });
    });
  });
}

// `weights` has the first tap's, with a row for each source channel. Each
// further tap's lie `tap_stride` on.
void Run(const Geometry& geometry, const Images<const float>& source,
         Matrix weights, std::int64_t tap_stride, const float* bias,
         const Images<float>& target) {
  const Tiling tiling(geometry, target.height, target.width);
  const Planes factors(source.channels, target.channels, workspace.weights);
  tiling.ForEach(source.channels, [&](std::int64_t row) {
    Vectorized([=,
                from = weights.From(row, 0).data]<typename V>() SCONCE_INLINE {
      ForEachVector<V>(factors.columns, [&](std::int64_t c,
                                            auto part) SCONCE_INLINE {
        Transform<kOfWeight, V>(
            [&](int i, int j) SCONCE_INLINE {
              return part.Load(from + (3 * i + j) * tap_stride + c);
            },
            [&](int i, int j, V value) SCONCE_INLINE {
              part.Store(factors.At(i, j) + row * factors.columns + c, value);
            });
      });
    });
  });
  tiling.ForEachRound(
      tiling.Slices(48), [&](int /*slice*/, Range tiles, const Tiling& tiling) {
        const Planes sources(tiles.size(), source.channels, workspace.sources);
        const Planes targets(tiles.size(), target.channels, workspace.targets);
        TransformTiles<kOfInput>(tiling, tiles, source, sources);
        tiling.ForEach(kPlaces, [&](std::int64_t place) {
          MultiplyHere({.rows = tiles.size(),
                        .columns = target.channels,
                        .depth = source.channels,
                        .a = {sources.At(place), source.channels},
                        .b = {factors.At(place), target.channels},
                        .c = targets.At(place),
                        .c_stride = target.channels});
        });
        WriteTiles(tiling, tiles, targets, bias, target);
      });
}

Images<const float> InputOf(const Geometry& geometry, const float* input) {
  return {input,           geometry.rows.size,    geometry.columns.size,
          geometry.inputs, geometry.rows.padding, geometry.columns.padding};
}

template <typename Float>
Images<Float> OutputOf(const Geometry& geometry, Float* output) {
  return {output, geometry.rows.outputs(), geometry.columns.outputs(),
          geometry.outputs};
}

void Convolve(const Geometry& geometry, const float* input, const float* weight,
              const float* bias, float* result) {
  const std::int64_t outputs = geometry.outputs;
  thread_local Scratch scratch;
  float* const transposed = scratch.Floats(geometry.depth() * outputs);
  ParallelFor(geometry.depth(), 256, [&](std::int64_t begin, std::int64_t end) {
    CopyMatrix({weight + begin, 1, geometry.depth()}, end - begin, outputs,
               transposed + begin * outputs, outputs);
  });
  Run(geometry, InputOf(geometry, input), {transposed, outputs},
      geometry.inputs * outputs, bias, OutputOf(geometry, result));
}

// It is a convolution too, with the taps in reverse.
void InputGradient(const Geometry& geometry, const float* gradient,
                   const float* weight, float* result) {
  Images<const float> source = OutputOf(geometry, gradient);
  source.top_padding = 2 - geometry.rows.padding;
  source.left_padding = 2 - geometry.columns.padding;
  Run(geometry, source, {weight + 8 * geometry.inputs, geometry.depth()},
      -geometry.inputs, nullptr,
      {result, geometry.rows.size, geometry.columns.size, geometry.inputs});
}

void WeightGradient(const Geometry& geometry, const float* gradient,
                    const float* input, float* result) {
  const std::int64_t inputs = geometry.inputs;
  const std::int64_t outputs = geometry.outputs;
  const Tiling tiling(geometry, geometry.rows.outputs(),
                      geometry.columns.outputs());
  // Each slice has sums of its own, in rows of their own.
  const int slices = tiling.Slices(inputs * outputs / (inputs + outputs));
  const Planes sums(slices * outputs, inputs, workspace.weights);
  tiling.ForEachRound(slices, [&](int slice, Range tiles,
                                  const Tiling& tiling) {
    const Planes sources(tiles.size(), inputs, workspace.sources);
    const Planes targets(tiles.size(), outputs, workspace.targets);
    const bool is_first =
        tiles.begin == ShareOf(tiling.count(), slice, slices).begin;
    TransformTiles<kOfInput>(tiling, tiles, InputOf(geometry, input), sources);
    TransformTiles<kOfGradient>(tiling, tiles, OutputOf(geometry, gradient),
                                targets);
    tiling.ForEach(kPlaces, [&](std::int64_t place) {
      float* const sum = sums.At(place) + slice * outputs * inputs;
      MultiplyHere({.rows = outputs,
                    .columns = inputs,
                    .depth = tiles.size(),
                    .a = {targets.At(place), 1, outputs},
                    .b = {sources.At(place), inputs},
                    .c = sum,
                    .c_stride = inputs,
                    .addend = is_first ? nullptr : sum});
    });
  });
  tiling.ForEach(outputs, [&](std::int64_t row) {
    Vectorized([=]<typename V>() SCONCE_INLINE {
      ForEachVector<V>(inputs, [&](std::int64_t c, auto part) SCONCE_INLINE {
        Transform<kToWeight, V>(
            [&](int i, int j) SCONCE_INLINE {
              V sum = 0.0f;
              for (int slice = 0; slice < slices; ++slice)
                sum += part.Load(sums.At(i, j) +
                                 (slice * outputs + row) * inputs + c);
              return sum;
            },
            [&](int i, int j, V value) SCONCE_INLINE {
              part.Store(result + ((row * 3 + i) * 3 + j) * inputs + c, value);
            });
      });
    });
  });
}

}  // namespace

const Method kWinograd = {Convolve, InputGradient, WeightGradient};

bool WinogradPays(const Geometry& geometry) {
  for (const Axis& axis : {geometry.rows, geometry.columns}) {
    if (axis.kernel != 3 || axis.stride != 1) return false;
  }
  // Few channels do not repay transforming the tiles, nor few tiles the
  // weights.
  const std::int64_t fewest_channels = 4 * WholeVectors(1);
  constexpr std::int64_t kFewestTiles = 64;
  const std::int64_t tiles =
      Tiling(geometry, geometry.rows.outputs(), geometry.columns.outputs())
          .count();
  return std::min(geometry.inputs, geometry.outputs) >= fewest_channels &&
         tiles >= kFewestTiles &&
         2 * geometry.output_pixels() > tiles * kTile * kTile;
}

}  // namespace sconce::internal::kernels
