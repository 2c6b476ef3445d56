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
  if (whole.factor != nullptr) whole.factor += offset;
  return whole;
}

// The step of a product that adds up to `most` terms, from term `first` on.
SCONCE_INLINE inline Product TermsOf(Product whole, std::int64_t first,
                                     std::int64_t most) {
  if (first > 0) {
    whole.bias = nullptr;
    whole.addend = whole.c;
  }
  if (first + most < whole.depth) {
    whole.factor = nullptr;
    whole.relu = false;
  }
  whole.depth = std::min(most, whole.depth - first);
  whole.a = whole.a.From(0, first);
  whole.b = whole.b.From(first, 0);
  return whole;
}

// Packing pays only if many tiles read rows of b that would evict each other.
bool PackingPays(const Product& panel) {
  return panel.rows > 2 * std::int64_t{kTileRows} &&
         panel.depth * panel.b.row_stride > kSmallElements;
}

// For a panel that ends within a vector, and whose b is padded.
template <typename V>
SCONCE_INLINE inline void MultiplyRaggedPanel(const Product& panel,
                                              Lookahead* lookahead) {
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

template <typename V>
SCONCE_INLINE inline void MultiplyBlock(const Product& block,
                                        Lookahead* lookahead) {
  alignas(64) float packed[kPanelDepth<V> * kPanelWidth<V>];
  for (std::int64_t k = 0; k < block.depth; k += kPanelDepth<V>) {
    const Product terms = TermsOf(block, k, kPanelDepth<V>);
    for (std::int64_t j = 0; j < block.columns; j += kPanelWidth<V>) {
      Product panel = PartOf(terms, {0, block.rows},
                             {j, std::min(j + kPanelWidth<V>, block.columns)});
      const bool is_ragged = panel.columns % kLanes<V> != 0;
      if (is_ragged || panel.b.column_stride != 1) {
        const std::int64_t width =
            DivideUp(panel.columns, kLanes<V>) * kLanes<V>;
        Pack<V>(panel.b, panel.depth, panel.columns, packed, width);
        panel.b = {packed, width};
      }
      if (is_ragged) {
        MultiplyRaggedPanel<V>(panel, lookahead);
      } else {
        MultiplyPanel<V>(panel, PackingPays(panel) ? packed : nullptr,
                         lookahead);
      }
    }
  }
}

// Cuts c into bands of rows, those into strips of columns, and those into
// pieces, which are numbered in that order and shared out among threads.
class Pieces {
 public:
  Pieces(const Product& product, int tasks)
      : product_(product),
        bands_(BandsFor(product, tasks)),
        strips_(DivideUp(product.columns, kStripWidth)),
        per_strip_(DivideUp(product.rows, bands_ * kPieceRows)) {}

  std::int64_t count() const { return bands_ * strips_ * per_strip_; }

  void Multiply(Range pieces,
                absl::FunctionRef<void(Range, Range)> then) const {
    for (bool is_first = true; pieces.size() > 0; is_first = false) {
      const std::int64_t strip = pieces.begin / per_strip_;
      const std::int64_t first = pieces.begin % per_strip_;
      const std::int64_t end = std::min(per_strip_, first + pieces.size());
      pieces.begin += end - first;
      const std::int64_t band = strip / strips_;
      const Range rows = {RowOf(band * per_strip_ + first),
                          RowOf(band * per_strip_ + end)};
      const Product part = PartOf(product_, rows, ColumnsOf(strip));
      // Meanwhile it fetches the later terms of this strip of b, which nothing
      // may have fetched yet, and a like share of the next strip.
      Lookahead lookahead;
      if (is_first && first == 0)
        lookahead.Add(part.b.From(kTerms, 0), part.depth - kTerms,
                      part.columns);
      if (strip + 1 < bands_ * strips_) {
        const Range next = ColumnsOf(strip + 1);
        const std::int64_t from = product_.depth * first / per_strip_;
        lookahead.Add(product_.b.From(from, next.begin),
                      product_.depth * end / per_strip_ - from, next.size());
      }
      lookahead.SpreadOver(part.rows / kTileRows *
                           DivideUp(part.depth, kTerms));
      MultiplyHere(part, &lookahead);
      then(rows, ColumnsOf(strip));
    }
  }

 private:
  static constexpr std::int64_t kStripWidth = 64;
  static constexpr std::int64_t kTerms = 128;
  static constexpr std::int64_t kPieceRows = 8 * std::int64_t{kTileRows};

  // Every strip reads its band of a, which should therefore fit in the cache.
  // Every band packs b again, so it should have many rows. If both allow, each
  // thread gets a band, as the operations before and after cut rows too.
  static std::int64_t BandsFor(const Product& product, int tasks) {
    constexpr std::int64_t kBandElements = 262144;
    constexpr std::int64_t kAmpleRows = 384;
    return std::max(DivideUp(product.rows * product.depth, kBandElements),
                    std::min<std::int64_t>(tasks, product.rows / kAmpleRows));
  }

  // Where a piece of the first strips begins.
  std::int64_t RowOf(std::int64_t piece) const {
    const std::int64_t tiles = DivideUp(product_.rows, kTileRows);
    return std::min(product_.rows,
                    tiles * piece / (bands_ * per_strip_) * kTileRows);
  }

  Range ColumnsOf(std::int64_t strip) const {
    const std::int64_t first = strip % strips_ * kStripWidth;
    return {first, std::min(first + kStripWidth, product_.columns)};
  }

  const Product& product_;
  std::int64_t bands_;
  std::int64_t strips_;
  std::int64_t per_strip_;
};

void Nothing(Range /*rows*/, Range /*columns*/) {}

}  // namespace

void MultiplyHere(const Product& product, Lookahead* lookahead) {
  Vectorized([&product, lookahead]<typename V>() SCONCE_INLINE {
    for (std::int64_t i = 0; i < product.rows; i += kBlockRows<V>) {
      MultiplyBlock<V>(
          PartOf(product, {i, std::min(i + kBlockRows<V>, product.rows)},
                 {0, product.columns}),
          lookahead);
    }
  });
}

void Multiply(const Product& product,
              absl::FunctionRef<void(Range, Range)> then) {
  const std::int64_t work = product.rows * product.columns * product.depth;
  if (work < 2 * kMultiplicationsPerThread) {
    MultiplyHere(product);
    return then({.end = product.rows}, {.end = product.columns});
  }
  // A multiple of each panel's depth, so that it does not affect rounding.
  constexpr std::int64_t kRoundDepth = 768;
  for (std::int64_t k = 0; k < product.depth; k += kRoundDepth) {
    const Product terms = TermsOf(product, k, kRoundDepth);
    const int tasks =
        TasksFor(work / product.depth * terms.depth, kMultiplicationsPerThread);
    const Pieces pieces(terms, tasks);
    const bool is_last = k + kRoundDepth >= product.depth;
    ShareOut(pieces.count(), tasks, [&](Range some) {
      pieces.Multiply(some, is_last ? then : Nothing);
    });
  }
}

void Multiply(const Product& product) { Multiply(product, Nothing); }

}  // namespace sconce::internal::kernels
