#include "sconce/modules/kernels/gemm.h"

#include <algorithm>

#include "sconce/modules/kernels/gemm_tile.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/scratch.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

// b is taken in blocks that stay in the second-level cache.
constexpr std::int64_t kBlockDepth = 256;
constexpr std::int64_t kBlockElements = 65536;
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

// For a tile that ends within a vector, and whose b is padded.
template <typename V>
SCONCE_INLINE inline void MultiplyRaggedTile(const Product& tile) {
  constexpr std::int64_t kStride = std::int64_t{kTileVectors<V>} * kLanes<V>;
  alignas(V) float sums[kTileRows * kStride];
  MultiplyTileOfSize<V>({.depth = tile.depth,
                         .a = tile.a,
                         .b = tile.b,
                         .c = sums,
                         .c_stride = kStride},
                        tile.rows, DivideUp(tile.columns, kLanes<V>));
  for (std::int64_t i = 0; i < tile.rows; ++i) {
    const std::int64_t row = i * tile.c_stride;
    ForEachVector<V>(
        tile.columns, [&](std::int64_t j, auto part) SCONCE_INLINE {
          V sum = Load<V>(sums + i * kStride + j);
          if (tile.bias != nullptr) sum += part.Load(tile.bias + j);
          if (tile.addend != nullptr) sum += part.Load(tile.addend + row + j);
          part.Store(tile.c + row + j, tile.relu ? Max(V(0.0f), sum) : sum);
        });
  }
}

// b is cut into panels of a tile's width, and each is packed if that pays.
template <typename V>
SCONCE_INLINE inline void MultiplyBlock(const Product& block) {
  constexpr std::int64_t kPanel = std::int64_t{kTileVectors<V>} * kLanes<V>;
  thread_local Scratch scratch;
  const bool is_usable = block.b.column_stride == 1 &&
                         (block.rows <= 2 * std::int64_t{kTileRows} ||
                          block.depth * block.b.row_stride <= kSmallElements);
  std::int64_t first_packed = 0;
  if (is_usable) {
    first_packed = block.columns % kLanes<V> == 0
                       ? block.columns
                       : block.columns / kPanel * kPanel;
  }
  float* const packed =
      scratch.Floats(DivideUp(block.columns, kPanel) * kPanel * block.depth);
  for (std::int64_t j = first_packed; j < block.columns; j += kPanel) {
    Pack<V>(block.b.From(0, j), block.depth,
            std::min(kPanel, block.columns - j), packed + j * block.depth,
            kPanel);
  }
  for (std::int64_t i = 0; i < block.rows; i += kTileRows) {
    const Range rows = {i, std::min(i + kTileRows, block.rows)};
    for (std::int64_t j = 0; j < block.columns; j += kPanel) {
      Product tile =
          PartOf(block, rows, {j, std::min(j + kPanel, block.columns)});
      if (j >= first_packed) tile.b = {packed + j * block.depth, kPanel};
      if (tile.columns % kLanes<V> == 0) {
        MultiplyTileOfSize<V>(tile, tile.rows, tile.columns / kLanes<V>);
      } else {
        MultiplyRaggedTile<V>(tile);
      }
    }
  }
}

}  // namespace

void MultiplyHere(const Product& product) {
  if (product.rows == 0) return;
  const std::int64_t depth =
      DivideUp(product.depth, DivideUp(product.depth, kBlockDepth));
  const std::int64_t width = kBlockElements / depth / 64 * 64;
  for (std::int64_t j = 0; j < product.columns; j += width) {
    for (std::int64_t k = 0; k < product.depth; k += depth) {
      Product block = PartOf(product, {0, product.rows},
                             {j, std::min(j + width, product.columns)});
      block.depth = std::min(depth, product.depth - k);
      block.a = block.a.From(0, k);
      block.b = block.b.From(k, 0);
      block.relu = product.relu && k + depth >= product.depth;
      if (k > 0) {
        block.bias = nullptr;
        block.addend = block.c;
      }
      Vectorized([&block]<typename V>()
                     SCONCE_INLINE { MultiplyBlock<V>(block); });
    }
  }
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
