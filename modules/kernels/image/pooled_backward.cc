#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "sconce/modules/kernels/image/padded_images.h"
#include "sconce/modules/kernels/image/pooled.h"
#include "sconce/modules/kernels/image/sparse_rows.h"
#include "sconce/modules/kernels/image/tile.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/scratch.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

// Where a task sums its gradients of the bias and then the weight. Sparse sums
// have their vectors along the kernel's rows. If those are too short to fill
// them, the sums are dense, with vectors of output channels.
struct Sums {
  explicit Sums(const Geometry& geometry)
      : channels(CornersPerWindow(geometry)),
        is_sparse(geometry.run() >= 32),
        run(is_sparse ? WholeVectors(geometry.run()) : geometry.run()),
        per_channel(geometry.rows.kernel * run) {}

  std::int64_t size() const { return channels * (1 + per_channel); }

  std::int64_t channels;
  bool is_sparse;
  std::int64_t run;
  std::int64_t per_channel;
};

// At most PaddedImages::kWindows pooling windows.
struct Windows {
  std::int64_t count = 0;
  const std::int32_t* origins = nullptr;
  const float* gradient = nullptr;
  const std::uint8_t* corners = nullptr;
  // From window to window, in those two.
  std::int64_t stride = 0;
};

template <typename V>
SCONCE_INLINE inline Ints<V> LoadCorners(const std::uint8_t* corners) {
  Vector<std::uint8_t, kLanes<V>> bytes;
  std::memcpy(&bytes, corners, sizeof(bytes));
  return __builtin_convertvector(bytes, Ints<V>);
}

std::int32_t CountCorners(const std::uint8_t* corners, std::int32_t channels,
                          int wanted) {
  using Bytes = Vector<std::uint8_t, 16>;
  std::int32_t count = 0;
  for (std::int32_t j = 0; j < channels; j += 16) {
    Bytes bytes;
    std::memcpy(&bytes, corners + j, sizeof(bytes));
    const auto hits = __builtin_convertvector(
        bytes == static_cast<std::uint8_t>(wanted), Bytes);
    count += __builtin_reduce_add(hits & std::uint8_t{1});
  }
  return count;
}

void AddToBias(const Windows& windows, std::int64_t channels, float* sums) {
  Vectorized([=]<typename V>() SCONCE_INLINE {
    for (std::int64_t j = 0; j < channels; j += kLanes<V>) {
      V sum = 0.0f;
      for (std::int64_t i = 0; i < windows.count; ++i) {
        const std::int64_t place = i * windows.stride + j;
        sum += LoadCorners<V>(windows.corners + place) == kNoCorner
                   ? V(0.0f)
                   : Load<V>(windows.gradient + place);
      }
      Store(sums + j, Load<V>(sums + j) + sum);
    }
  });
}

// Writes these channels of the gradient at each corner of each window.
void Unpool(const Windows& windows, Range channels, float* panel) {
  const std::int64_t width = WholeVectors(channels.size());
  Vectorized([=]<typename V>() SCONCE_INLINE {
    for (std::int64_t i = 0; i < windows.count; ++i) {
      for (std::int64_t j = 0; j < width; j += kLanes<V>) {
        const std::int64_t place = i * windows.stride + channels.begin + j;
        const Ints<V> winner = LoadCorners<V>(windows.corners + place);
        const V gradient = Load<V>(windows.gradient + place);
#pragma unroll
        for (int corner = 0; corner < 4; ++corner) {
          Store(panel + (4 * i + corner) * width + j,
                winner == corner ? gradient : V(0.0f));
        }
      }
    }
  });
}

// One task's part of the backward pass.
class Task {
 public:
  Task(const PaddedImages& layout, const PooledBackward& operands, float* sums)
      : layout_(layout),
        geometry_(layout.geometry),
        operands_(operands),
        shape_(geometry_),
        sums_(sums),
        run_(WholeVectors(geometry_.run())) {
    std::fill_n(sums, shape_.size(), 0.0f);
    matrix_.terms.resize(PaddedImages::kWindows * geometry_.outputs + 1);
    if (operands.weight_gradient != nullptr)
      input_ = layout.Zeros(memory.input);
    if (operands.input_gradient == nullptr) return;
    // As [kernel rows, outputs, run_].
    const std::int64_t slab = geometry_.outputs * run_;
    weight_ = memory.weight.Floats(geometry_.rows.kernel * slab);
    std::fill_n(weight_, geometry_.rows.kernel * slab, 0.0f);
    for (std::int64_t row = 0; row < geometry_.rows.kernel; ++row) {
      CopyMatrix({operands.weight + row * geometry_.run(), geometry_.depth()},
                 geometry_.outputs, geometry_.run(), weight_ + row * slab,
                 run_);
    }
  }

  void AddImages(Range images) {
    const std::int64_t per_image = WindowsPerImage(geometry_);
    const std::int64_t count = images.size() * per_image;
    const std::int64_t stride = shape_.channels;
    const float* const gradient = GradientOf(images);
    if (input_ != nullptr) layout_.Fill(operands_.input, images, input_);
    float* const spread =
        weight_ == nullptr ? nullptr : layout_.Zeros(memory.spread);
    const std::int64_t step =
        PartsOf(count, PartsOf(count, PaddedImages::kWindows));
    for (std::int64_t first = 0; first < count; first += step) {
      const Windows windows = {
          .count = std::min(step, count - first),
          .origins = layout_.windows.data() + first,
          .gradient = gradient + first * stride,
          .corners =
              operands_.corners + (images.begin * per_image + first) * stride,
          .stride = stride};
      AddToBias(windows, geometry_.outputs, sums_);
      if (input_ != nullptr)
        shape_.is_sparse ? AddToSparseWeight(windows)
                         : AddToDenseWeight(windows);
      if (spread != nullptr) AddToInput(windows, spread);
    }
    const std::int64_t height = geometry_.rows.size;
    const std::int64_t line = geometry_.columns.size * geometry_.inputs;
    for (std::int64_t i = 0; spread != nullptr && i < images.size(); ++i) {
      CopyMatrix({spread + layout_.Inside(i), layout_.line}, height, line,
                 operands_.input_gradient + (images.begin + i) * height * line,
                 line);
    }
  }

 private:
  struct Memory {
    Scratch input, weight, gradient, spread, panel;
  };

  // Laid out like the corners.
  const float* GradientOf(Range images) const {
    const std::int64_t windows = WindowsPerImage(geometry_);
    const std::int64_t channels = geometry_.outputs;
    const float* const from =
        operands_.gradient.data + images.begin * windows * channels;
    const bool channels_last = operands_.gradient.channels_last;
    if (channels_last && channels == shape_.channels) return from;
    float* const to =
        memory.gradient.Floats(images.size() * windows * shape_.channels);
    for (std::int64_t i = 0; i < images.size(); ++i) {
      const float* const image = from + i * windows * channels;
      CopyMatrix(
          channels_last ? Matrix{image, channels} : Matrix{image, 1, windows},
          windows, channels, to + i * windows * shape_.channels,
          shape_.channels);
    }
    return to;
  }

  // A row for each channel, with a term for each window that passed it on.
  void AddToSparseWeight(const Windows windows) {
    SparseRows::Term* const terms = matrix_.terms.data();
    const auto shifts = layout_.corners;
    matrix_.rows.resize(geometry_.outputs);
    std::int32_t next = 0;
    for (std::int64_t channel = 0; channel < geometry_.outputs; ++channel) {
      const std::int32_t begin = next;
      for (std::int64_t i = 0; i < windows.count; ++i) {
        const std::int64_t place = i * windows.stride + channel;
        const std::uint8_t corner = windows.corners[place];
        // Written in any case, since a branch would be a coin toss.
        terms[next] = {
            static_cast<std::int32_t>(windows.origins[i] + shifts[corner]),
            windows.gradient[place]};
        next += corner != kNoCorner;
      }
      matrix_.rows[channel] = {
          begin, next, static_cast<std::int32_t>(channel * shape_.per_channel)};
    }
    for (std::int64_t row = 0; row < geometry_.rows.kernel; ++row) {
      matrix_.AddProduct(input_ + row * layout_.line,
                         sums_ + shape_.channels + row * run_, run_);
    }
  }

  void AddToDenseWeight(const Windows& windows) const {
    std::array<std::int32_t, 4 * PaddedImages::kWindows> offsets;
    const Range pixels = {0, 4 * windows.count};
    for (std::int64_t i = 0; i < pixels.end; ++i)
      offsets[i] = windows.origins[i / 4] + layout_.corners[i % 4];
    const std::int64_t width = Tile::MostColumns();
    float* const panel = memory.panel.Floats(pixels.end * width);
    for (std::int64_t j = 0; j < geometry_.outputs; j += width) {
      const Range channels = {j, std::min(j + width, geometry_.outputs)};
      Unpool(windows, channels, panel);
      Tile tile = {.columns = channels.size(),
                   .offsets = offsets.data(),
                   .panel = panel,
                   .segments = {&pixels, 1},
                   .accumulate = true};
      for (std::int64_t tap = 0; tap < shape_.per_channel; tap += tile.rows) {
        tile.rows =
            std::min<std::int64_t>(Tile::kMostRows, shape_.per_channel - tap);
        for (std::int64_t row = 0; row < tile.rows; ++row) {
          tile.sources[row] = input_ + layout_.taps[tap + row];
          tile.targets[row] = sums_ + (1 + tap + row) * shape_.channels + j;
        }
        Compute(tile);
      }
    }
  }

  // A row for each corner of each window, with a term for each channel it won.
  void AddToInput(const Windows windows, float* spread) {
    SparseRows::Term* const terms = matrix_.terms.data();
    const std::int32_t channels = geometry_.outputs;
    const std::int32_t run = run_;
    matrix_.rows.resize(4 * windows.count);
    for (std::int32_t i = 0; i < windows.count; ++i) {
      const std::uint8_t* const corners = windows.corners + i * windows.stride;
      const float* const gradient = windows.gradient + i * windows.stride;
      std::array<std::int32_t, kNoCorner + 1> next = {i * channels};
      for (int corner = 0; corner < 4; ++corner) {
        next[corner + 1] =
            next[corner] + CountCorners(corners, channels, corner);
        matrix_.rows[4 * i + corner] = {
            next[corner], next[corner + 1],
            static_cast<std::int32_t>(windows.origins[i] +
                                      layout_.corners[corner])};
      }
      for (std::int32_t channel = 0; channel < channels; ++channel)
        terms[next[corners[channel]]++] = {channel * run, gradient[channel]};
    }
    for (std::int64_t row = 0; row < geometry_.rows.kernel; ++row) {
      matrix_.AddProduct(weight_ + row * channels * run_,
                         spread + row * layout_.line, run_);
    }
  }

  static inline thread_local Memory memory;

  const PaddedImages& layout_;
  const Geometry& geometry_;
  const PooledBackward& operands_;
  Sums shape_;
  float* sums_;
  // A row of the kernel, in whole vectors.
  std::int64_t run_;
  SparseRows matrix_;
  // Each is null unless the other's gradient is wanted.
  float* input_ = nullptr;
  float* weight_ = nullptr;
};

}  // namespace

void PooledGradients(const Geometry& geometry, const PooledBackward& operands) {
  const PaddedImages layout(geometry);
  const Sums shape(geometry);
  const int tasks = PooledTasks(geometry);
  thread_local Scratch scratch;
  float* const totals = scratch.Floats((1 + tasks) * shape.size());
  float* const sums = totals + shape.size();
  RunTasks(tasks, [&](int number) {
    Task task(layout, operands, sums + number * shape.size());
    const Range share = ShareOf(geometry.images, number, tasks);
    for (std::int64_t i = share.begin; i < share.end; i += layout.count)
      task.AddImages({i, std::min(i + layout.count, share.end)});
  });
  SumColumns(sums, tasks, shape.size(), totals);
  if (operands.bias_gradient != nullptr)
    std::copy_n(totals, geometry.outputs, operands.bias_gradient);
  if (operands.weight_gradient == nullptr) return;
  const float* const weight = totals + shape.channels;
  if (shape.is_sparse) {
    CopyMatrix({weight, shape.run}, geometry.outputs * geometry.rows.kernel,
               geometry.run(), operands.weight_gradient, geometry.run());
  } else {
    CopyMatrix({weight, 1, shape.channels}, geometry.outputs, geometry.depth(),
               operands.weight_gradient, geometry.depth());
  }
}

}  // namespace sconce::internal::kernels
