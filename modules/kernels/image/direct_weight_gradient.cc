// The weight's gradient is a product over pixels. A panel holds a few columns
// of the windows of a few pixels, less those where all of them are padding.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "sconce/modules/kernels/image/method.h"
#include "sconce/modules/kernels/image/tile.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/scratch.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

constexpr std::int64_t kMostPixels = 256;

// An output pixel's window.
struct Window {
  std::int64_t top = 0;
  // Of its first value in the input, and of its channels in the gradient.
  std::int64_t input_offset = 0;
  std::int32_t gradient_offset = 0;
  // The part of each of its rows that lies within the image, in floats.
  Range inside;
};

void ListWindows(const Geometry& geometry, Range pixels,
                 std::vector<Window>& windows) {
  const Axis& rows = geometry.rows;
  const Axis& columns = geometry.columns;
  const std::int64_t height = rows.outputs();
  const std::int64_t width = columns.outputs();
  windows.clear();
  for (std::int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
    const std::int64_t image = pixel / width / height;
    const std::int64_t top = rows.Start(pixel / width % height);
    const std::int64_t left = columns.Start(pixel % width);
    windows.push_back(
        {.top = top,
         .input_offset = ((image * rows.size + top) * columns.size + left) *
                         geometry.inputs,
         .gradient_offset = static_cast<std::int32_t>(pixel * geometry.outputs),
         .inside = {
             std::max<std::int64_t>(-left, 0) * geometry.inputs,
             std::min(columns.size - left, columns.kernel) * geometry.inputs}});
  }
}

// How a panel's row is read from a window: at most a vector at a time, and
// within one row of the kernel.
struct Piece {
  std::int64_t row = 0;
  // Of that row, in floats.
  Range part;
  // From the window's first value, and from the start of the panel's row.
  std::int64_t from = 0;
  std::int64_t to = 0;
};

void ListPieces(const Geometry& geometry, Range columns,
                std::vector<Piece>& pieces) {
  const std::int64_t run = geometry.run();
  const std::int64_t lanes = WholeVectors(1);
  pieces.clear();
  for (std::int64_t j = columns.begin; j < columns.end;
       j += pieces.back().part.size()) {
    const std::int64_t row = j / run;
    const std::int64_t first = j % run;
    pieces.push_back(
        {.row = row,
         .part = {first,
                  first + std::min({lanes, run - first, columns.end - j})},
         .from = row * geometry.columns.size * geometry.inputs + first,
         .to = j - columns.begin});
  }
}

// Returns whether any of it lies within the image. Each store is a whole
// vector, whose spare zeros the next one overwrites.
template <typename V>
SCONCE_INLINE inline bool CopyWindow(const Window window,
                                     std::span<const Piece> pieces,
                                     std::int64_t height, const float* input,
                                     float* to) {
  bool has_values = false;
  for (const Piece& piece : pieces) {
    const float* const from = input + (window.input_offset + piece.from);
    const std::int64_t row = window.top + piece.row;
    const int begin = window.inside.begin - piece.part.begin;
    const int end =
        std::min(window.inside.end, piece.part.end) - piece.part.begin;
    V values = 0.0f;
    if (row >= 0 && row < height && end > std::max(begin, 0)) {
      has_values = true;
      if (begin <= 0 && end == kLanes<V>) {
        values = Load<V>(from);
      } else {
        const Ints<V> inside =
            (LaneNumbers<V>() >= begin) & (LaneNumbers<V>() < end);
        values = __builtin_masked_load(
            __builtin_convertvector(inside, Vector<bool, kLanes<V>>), from,
            values);
      }
    }
    Store(to + piece.to, values);
  }
  return has_values;
}

// Fills a row of `panel` and an offset for each window that has values in the
// pieces. Returns how many do. It may overrun the last row by a vector.
std::int64_t PackWindows(const Geometry& geometry, const float* input,
                         std::span<const Window> windows,
                         std::span<const Piece> pieces, float* panel,
                         std::int32_t* offsets) {
  const std::int64_t height = geometry.rows.size;
  const std::int64_t stride =
      WholeVectors(pieces.back().to + pieces.back().part.size());
  // Whole vectors that follow each other are the usual case, and need one test.
  const Piece head = pieces.front();
  const Range whole = {head.part.begin, head.part.begin + stride};
  const bool is_one_run =
      pieces.back().row == head.row && pieces.back().part.end == whole.end;
  std::int64_t packed = 0;
  Vectorized([=, &packed]<typename V>() SCONCE_INLINE {
    std::int64_t count = 0;
    for (const Window& window : windows) {
      float* const to = panel + count * stride;
      offsets[count] = window.gradient_offset;
      const std::int64_t row = window.top + head.row;
      if (is_one_run && row >= 0 && row < height &&
          window.inside.begin <= whole.begin &&
          window.inside.end >= whole.end) {
        const float* const from = input + (window.input_offset + head.from);
        ForEachVector<V>(stride, [&](std::int64_t j, auto part) SCONCE_INLINE {
          part.Store(to + j, part.Load(from + j));
        });
        ++count;
      } else if (CopyWindow<V>(window, pieces, height, input, to)) {
        ++count;
      }
    }
    packed = count;
  });
  return packed;
}

// Writes these columns of `result`, from these pixels alone.
void SumOverPixels(const Geometry& geometry, const float* gradient,
                   const float* input, Range pixels, Range columns,
                   float* result) {
  thread_local Scratch scratch;
  const std::int64_t width = Tile::MostColumns();
  const std::int64_t depth = geometry.depth();
  const std::int64_t step =
      PartsOf(pixels.size(), PartsOf(pixels.size(), kMostPixels));
  float* const panel = scratch.Floats((step + 1) * width);
  std::array<std::int32_t, kMostPixels> offsets;
  std::vector<Window> windows;
  std::vector<Piece> pieces;
  for (std::int64_t first = pixels.begin; first < pixels.end; first += step) {
    ListWindows(geometry, {first, std::min(first + step, pixels.end)}, windows);
    for (std::int64_t j = columns.begin; j < columns.end; j += width) {
      const Range part = {j, std::min(j + width, columns.end)};
      ListPieces(geometry, part, pieces);
      const Range packed = {.end = PackWindows(geometry, input, windows, pieces,
                                               panel, offsets.data())};
      Tile tile = {.columns = part.size(),
                   .offsets = offsets.data(),
                   .panel = panel,
                   .segments = {&packed, 1},
                   .accumulate = first > pixels.begin};
      for (std::int64_t i = 0; i < geometry.outputs; i += tile.rows) {
        tile.rows =
            std::min<std::int64_t>(Tile::kMostRows, geometry.outputs - i);
        for (std::int64_t row = 0; row < tile.rows; ++row) {
          tile.sources[row] = gradient + i + row;
          tile.targets[row] = result + (i + row) * depth + j;
        }
        Compute(tile);
      }
    }
  }
}

}  // namespace

void DirectWeightGradient(const Geometry& geometry, const float* gradient,
                          const float* input, float* result) {
  const std::int64_t pixels = geometry.output_pixels();
  const std::int64_t depth = geometry.depth();
  const std::int64_t size = geometry.outputs * depth;
  const int tasks = TasksFor(geometry.multiplications(), kConvolutionPerThread);
  // Tasks with pixels of their own read less, but each needs a copy of the
  // result. They get them while the copies are no larger than the gradient.
  int slices =
      static_cast<int>(std::clamp<std::int64_t>(pixels / depth, 1, tasks));
  while (tasks % slices != 0) --slices;
  thread_local Scratch scratch;
  float* const sums = slices == 1 ? result : scratch.Floats(slices * size);
  RunTasks(tasks, [&](int task) {
    const int slice = task % slices;
    SumOverPixels(
        geometry, gradient, input, ShareOf(pixels, slice, slices),
        ShareOf(depth, task / slices, tasks / slices, Tile::MostColumns()),
        sums + slice * size);
  });
  if (slices > 1) SumColumns(sums, slices, size, result);
}

}  // namespace sconce::internal::kernels
