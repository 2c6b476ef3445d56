#include "sconce/modules/kernels/gemm.h"

#include <algorithm>

#include "sconce/modules/kernels/gemm_parts.h"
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
constexpr std::int64_t kBlockRows = kLanes<V> == 16 ? 768 : 288;

// Packing pays only if many tiles read rows of b that would evict each other.
bool PackingPays(const Product& panel) {
  return panel.rows > 2 * std::int64_t{kTileRows} &&
         panel.depth * panel.b.row_stride > kSmallElements;
}

template <typename V>
SCONCE_INLINE inline Matrix CopyInRows(const Product& terms) {
  // An odd number of cache lines spreads the rows over all of a cache's sets.
  const std::int64_t stride = (DivideUp(terms.depth, kLine) | 1) * kLine;
  thread_local Scratch scratch;
  float* const copy = scratch.Floats(terms.rows * stride);
  Pack<V>(terms.a, terms.rows, terms.depth, copy, stride);
  return {copy, stride};
}

// Returns what to fetch during the panel of term `k` and column `j`: the next
// panel of b, and a like share of a's next terms.
template <typename V>
Lookahead AfterPanel(const Product& block, std::int64_t k, std::int64_t j) {
  const std::int64_t next_k = std::min(k + kPanelDepth<V>, block.depth);
  const std::int64_t next_j = std::min(j + kPanelWidth<V>, block.columns);
  const std::int64_t terms = std::min(kPanelDepth<V>, block.depth - next_k);
  Lookahead lookahead;
  if (next_j < block.columns) {
    lookahead.Add(block.b.From(k, next_j), next_k - k, kPanelWidth<V>);
  } else {
    lookahead.Add(block.b.From(next_k, 0), terms, kPanelWidth<V>);
  }
  const std::int64_t fetched = terms * j / block.columns;
  lookahead.Add(block.a.From(0, next_k + fetched), block.rows,
                terms * next_j / block.columns - fetched);
  lookahead.SpreadOver(block.rows / kTileRows - 2);
  return lookahead;
}

// For a panel that ends within a vector, and whose b is padded.
template <typename V, Terms kTerms>
SCONCE_INLINE inline void MultiplyRaggedPanel(const Product& panel,
                                              Lookahead* lookahead) {
  thread_local Scratch scratch;
  const std::int64_t width = DivideUp(panel.columns, kLanes<V>) * kLanes<V>;
  float* const sums = scratch.Floats(panel.rows * width);
  MultiplyPanel<V, kTerms>({.rows = panel.rows,
                            .columns = width,
                            .depth = panel.depth,
                            .a = panel.a,
                            .b = panel.b,
                            .c = sums,
                            .c_stride = width},
                           /*room=*/nullptr, lookahead);
  for (std::int64_t i = 0; i < panel.rows; ++i) {
    const std::int64_t row = i * panel.c_stride;
    ForEachVector<V>(
        panel.columns, [&](std::int64_t j, auto part) SCONCE_INLINE {
          V sum = Load<V>(sums + i * width + j);
          if (panel.bias != nullptr) sum += part.Load(panel.bias + j);
          if (panel.addend != nullptr) sum += part.Load(panel.addend + row + j);
          if (panel.factor != nullptr) sum *= part.Load(panel.factor + row + j);
          part.Store(panel.c + row + j, panel.relu ? Max(V(0.0f), sum) : sum);
        });
  }
}

template <typename V, Terms kTerms>
SCONCE_INLINE inline void MultiplyBlock(const Product& block,
                                        Lookahead* given) {
  const bool copies = CopyingPays(block);
  Lookahead own;
  Lookahead* const lookahead = copies && given == nullptr ? &own : given;
  alignas(64) float packed[kPanelDepth<V> * kPanelWidth<V>];
  for (std::int64_t k = 0; k < block.depth; k += kPanelDepth<V>) {
    Product terms = TermsOf(block, k, kPanelDepth<V>);
    if (copies) terms.a = CopyInRows<V>(terms);
    for (std::int64_t j = 0; j < block.columns; j += kPanelWidth<V>) {
      Product panel = PartOf(terms, {0, block.rows},
                             {j, std::min(j + kPanelWidth<V>, block.columns)});
      if (lookahead == &own) own = AfterPanel<V>(block, k, j);
      const bool is_ragged = panel.columns % kLanes<V> != 0;
      if (is_ragged || panel.b.column_stride != 1) {
        const std::int64_t width =
            DivideUp(panel.columns, kLanes<V>) * kLanes<V>;
        Pack<V>(panel.b, panel.depth, panel.columns, packed, width);
        panel.b = {packed, width};
      }
      if (is_ragged) {
        MultiplyRaggedPanel<V, kTerms>(panel, lookahead);
      } else {
        MultiplyPanel<V, kTerms>(panel, PackingPays(panel) ? packed : nullptr,
                                 lookahead);
      }
    }
  }
}

template <typename V, Terms kTerms>
SCONCE_INLINE inline void MultiplyBlocks(const Product& product,
                                         Lookahead* lookahead) {
  // Each block packs b, so none should be left with a few rows.
  const auto blocks = static_cast<int>(DivideUp(product.rows, kBlockRows<V>));
  for (int i = 0; i < blocks; ++i) {
    MultiplyBlock<V, kTerms>(
        PartOf(product, ShareOf(product.rows, i, blocks, kTileRows),
               {0, product.columns}),
        lookahead);
  }
}

}  // namespace

void MultiplyHere(const Product& product, Lookahead* lookahead) {
  if (product.terms == Terms::kPairs) {
    VectorizedAs<Vector<float, 16>>(
        [&product, lookahead]<typename V>() SCONCE_INLINE {
          MultiplyBlocks<V, Terms::kPairs>(product, lookahead);
        });
    return;
  }
  Vectorized([&product, lookahead]<typename V>() SCONCE_INLINE {
    MultiplyBlocks<V, Terms::kFloats>(product, lookahead);
  });
}

}  // namespace sconce::internal::kernels
