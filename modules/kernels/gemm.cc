#include "sconce/modules/kernels/gemm.h"

#include <algorithm>

#include "sconce/modules/kernels/gemm_tile.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/scratch.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

// A panel of b stays in the first-level cache while the rows of a pass it, and
// they stay in the second level from one panel to the next.
template <typename V>
constexpr std::int64_t kPanelDepth = kLanes<V> == 16 ? 128 : 256;
template <typename V>
constexpr std::int64_t kBlockRows = kLanes<V> == 16 ? 768 : 192;
// A smaller b stays in the first-level cache however it is laid out.
constexpr std::int64_t kSmallElements = 8192;
constexpr std::int64_t kMultiplicationsPerThread = 262144;

std::int64_t DivideUp(std::int64_t a, std::int64_t b) {
  return (a + b - 1) / b;
}

SCONCE_INLINE inline Product PartOf(Product whole, Range rows, Range columns) {
  const std::int64_t offset = rows.begin * whole.c_stride + columns.begin;
  whole.rows = rows.size();
  whole.columns = columns.size();
  whole.a = whole.a.From(rows.begin, 0);
  whole.b = whole.b.From(0, columns.begin);
  whole.c += offset;
  if (whole.bias != nullptr) whole.bias += columns.begin;
  if (whole.addend != nullptr) whole.addend += offset;
  return whole;
}

// For a panel that ends within a vector, and whose b is padded.
template <typename V>
SCONCE_INLINE inline void MultiplyRaggedPanel(const Product& panel,
                                              const Upcoming& upcoming) {
  thread_local Scratch scratch;
  const std::int64_t width = DivideUp(panel.columns, kLanes<V>) * kLanes<V>;
  float* const sums = scratch.Floats(panel.rows * width);
  MultiplyPanel<V>({.rows = panel.rows,
                    .columns = width,
                    .depth = panel.depth,
                    .a = panel.a,
                    .b = panel.b,
                    .c = sums,
                    .c_stride = width},
                   upcoming);
  for (std::int64_t i = 0; i < panel.rows; ++i) {
    const std::int64_t row = i * panel.c_stride;
    ForEachVector<V>(
        panel.columns, [&](std::int64_t j, auto part) SCONCE_INLINE {
          V sum = Load<V>(sums + i * width + j);
          if (panel.bias != nullptr) sum += part.Load(panel.bias + j);
          if (panel.addend != nullptr) sum += part.Load(panel.addend + row + j);
          part.Store(panel.c + row + j, panel.relu ? Max(V(0.0f), sum) : sum);
        });
  }
}

// The panel of b that follows the one at depth `k` and column `j`.
template <typename V>
SCONCE_INLINE inline Upcoming PanelAfter(const Product& block, std::int64_t k,
                                         std::int64_t j, std::int64_t step) {
  j += kPanelWidth<V>;
  if (j >= block.columns) {
    j = 0;
    k += step;
  }
  if (k >= block.depth || block.depth * block.columns <= kSmallElements)
    return {};
  const Matrix b = block.b.From(k, j);
  const std::int64_t depth = std::min(step, block.depth - k);
  const std::int64_t width = std::min(kPanelWidth<V>, block.columns - j);
  if (b.column_stride == 1) return {b.data, depth, width, b.row_stride};
  return {b.data, width, depth, b.column_stride};
}

// The fewest equal steps through `count` that are about `most` long.
std::int64_t EvenStep(std::int64_t count, std::int64_t most,
                      std::int64_t unit) {
  if (count <= most) return count;
  return DivideUp(count, DivideUp(count, most) * unit) * unit;
}

template <typename V>
SCONCE_INLINE inline void MultiplyBlock(const Product& block) {
  alignas(64) float packed[kPanelDepth<V> * kPanelWidth<V>];
  const std::int64_t step = EvenStep(block.depth, kPanelDepth<V>, kLine);
  const bool is_usable = block.b.column_stride == 1 &&
                         (block.rows <= 2 * std::int64_t{kTileRows} ||
                          step * block.b.row_stride <= kSmallElements);
  for (std::int64_t k = 0; k < block.depth; k += step) {
    for (std::int64_t j = 0; j < block.columns; j += kPanelWidth<V>) {
      Product panel = PartOf(block, {0, block.rows},
                             {j, std::min(j + kPanelWidth<V>, block.columns)});
      panel.depth = std::min(step, block.depth - k);
      panel.a = panel.a.From(0, k);
      panel.b = panel.b.From(k, 0);
      panel.relu = block.relu && k + step >= block.depth;
      if (k > 0) {
        panel.bias = nullptr;
        panel.addend = panel.c;
      }
      const bool is_ragged = panel.columns % kLanes<V> != 0;
      if (is_ragged || !is_usable) {
        const std::int64_t width =
            DivideUp(panel.columns, kLanes<V>) * kLanes<V>;
        Pack<V>(panel.b, panel.depth, panel.columns, packed, width);
        panel.b = {packed, width};
      }
      const Upcoming upcoming = PanelAfter<V>(block, k, j, step);
      if (is_ragged) {
        MultiplyRaggedPanel<V>(panel, upcoming);
      } else {
        MultiplyPanel<V>(panel, upcoming);
      }
    }
  }
}

}  // namespace

void MultiplyHere(const Product& product) {
  Vectorized([&product]<typename V>() SCONCE_INLINE {
    const std::int64_t step = EvenStep(product.rows, kBlockRows<V>, kTileRows);
    for (std::int64_t i = 0; i < product.rows; i += step) {
      MultiplyBlock<V>(PartOf(product, {i, std::min(i + step, product.rows)},
                              {0, product.columns}));
    }
  });
}

void Multiply(const Product& product) {
  const int tasks = TasksFor(product.rows * product.columns * product.depth,
                             kMultiplicationsPerThread);
  if (tasks == 1) return MultiplyHere(product);
  // Each task packs its own columns of b, so it should have many rows. Beyond
  // that rows are cut first, since the neighbouring operations cut them too.
  constexpr std::int64_t kAmpleRows = 192;
  int across = 1;
  for (int more = 2; more <= tasks; ++more) {
    const std::int64_t rows = product.rows * across / tasks;
    if (rows >= std::min(kAmpleRows, product.columns / across / 2)) break;
    if (tasks % more == 0) across = more;
  }
  RunTasks(tasks, [&](int task) {
    MultiplyHere(PartOf(product,
                        ShareOf(product.rows, task / across, tasks / across),
                        ShareOf(product.columns, task % across, across, 16)));
  });
}

}  // namespace sconce::internal::kernels
