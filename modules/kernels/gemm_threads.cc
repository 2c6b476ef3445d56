// Shares a product out among threads.

#include <algorithm>

#include "sconce/modules/kernels/bf16.h"
#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/gemm_parts.h"
#include "sconce/modules/kernels/lookahead.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/scratch.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

constexpr std::int64_t kMultiplicationsPerThread = 262144;
// The terms that are added at a time. It is a multiple of each panel's depth,
// so that it does not affect rounding.
constexpr std::int64_t kRoundDepth = 768;

// Cuts c into bands of rows, those into strips of columns, and those into
// pieces, which are numbered in that order.
class Pieces {
 public:
  Pieces(const Product& shape, int tasks)
      : rows_(shape.rows),
        columns_(shape.columns),
        strip_width_(StripWidthFor(shape, tasks)),
        bands_(BandsFor(shape, tasks)),
        strips_(DivideUp(columns_, strip_width_)),
        per_strip_(DivideUp(rows_, bands_ * kPieceRows)) {}

  std::int64_t count() const { return bands_ * strips_ * per_strip_; }

  void Multiply(const Product& product, Range pieces,
                absl::FunctionRef<void(Range, Range)> then) const {
    for (bool is_first = true; pieces.size() > 0; is_first = false) {
      const std::int64_t strip = pieces.begin / per_strip_;
      const std::int64_t first = pieces.begin % per_strip_;
      const std::int64_t end = std::min(per_strip_, first + pieces.size());
      pieces.begin += end - first;
      const std::int64_t band = strip / strips_;
      const Range rows = {RowOf(band * per_strip_ + first),
                          RowOf(band * per_strip_ + end)};
      const Product part = PartOf(product, rows, ColumnsOf(strip));
      // Meanwhile it fetches the later terms of this strip of b, which nothing
      // may have fetched yet, and a like share of the next strip.
      Lookahead lookahead;
      if (is_first && first == 0)
        lookahead.Add(part.b.From(kTerms, 0), part.depth - kTerms,
                      part.columns);
      if (strip + 1 < bands_ * strips_) {
        const Range next = ColumnsOf(strip + 1);
        const std::int64_t from = part.depth * first / per_strip_;
        lookahead.Add(product.b.From(from, next.begin),
                      part.depth * end / per_strip_ - from, next.size());
      }
      lookahead.SpreadOver(part.rows / kTileRows *
                           DivideUp(part.depth, kTerms));
      // A wide strip would not fit in the cache.
      MultiplyHere(part, strip_width_ == kNarrow ? &lookahead : nullptr);
      then(rows, ColumnsOf(strip));
    }
  }

 private:
  static constexpr std::int64_t kTerms = 128;
  static constexpr std::int64_t kNarrow = 64;
  static constexpr std::int64_t kPieceRows = 8 * std::int64_t{kTileRows};

  // Each strip copies a transposed a again. So such strips are wide, unless
  // there are too few rows for all threads.
  static std::int64_t StripWidthFor(const Product& shape, int tasks) {
    constexpr std::int64_t kFewestResults = 131072;
    // Such columns fall into so few of the cache's sets that they must be
    // copied.
    const bool evicts_itself = shape.a.column_stride % 512 == 0;
    if (!CopyingPays(shape) ||
        (shape.rows * shape.columns < kFewestResults && !evicts_itself))
      return kNarrow;
    const std::int64_t strips =
        std::max(DivideUp(shape.columns, 768),
                 std::min(DivideUp(4 * kPieceRows * tasks, shape.rows),
                          shape.columns / kFewestColumnsToCopy));
    return DivideUp(shape.columns, strips * kNarrow) * kNarrow;
  }

  // Every strip reads its band of a, which should therefore fit in the cache.
  // Every band packs b again, so it should have many rows. If both allow, each
  // thread gets a band, as the operations before and after cut rows too.
  static std::int64_t BandsFor(const Product& shape, int tasks) {
    constexpr std::int64_t kBandElements = 196608;
    constexpr std::int64_t kAmpleRows = 384;
    return std::max(DivideUp(shape.rows * shape.depth, kBandElements),
                    std::min<std::int64_t>(tasks, shape.rows / kAmpleRows));
  }

  // Where a piece begins, counting down one column of strips.
  std::int64_t RowOf(std::int64_t piece) const {
    const std::int64_t tiles = DivideUp(rows_, kTileRows);
    return std::min(rows_, tiles * piece / (bands_ * per_strip_) * kTileRows);
  }

  Range ColumnsOf(std::int64_t strip) const {
    const std::int64_t first = strip % strips_ * strip_width_;
    return {first, std::min(first + strip_width_, columns_)};
  }

  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t strip_width_;
  std::int64_t bands_;
  std::int64_t strips_;
  std::int64_t per_strip_;
};

std::int64_t WorkOf(const Product& product) {
  return product.rows * product.columns * product.depth;
}

void Nothing(Range /*rows*/, Range /*columns*/) {}

// Adds `count` arrays of `size` floats, which follow each other, to `total`.
void AddArrays(const float* arrays, int count, std::int64_t size,
               float* total) {
  constexpr std::int64_t kFloatsPerThread = 4096;
  ParallelFor(
      size, kFloatsPerThread, [&](std::int64_t begin, std::int64_t end) {
        Vectorized([=]<typename V>() SCONCE_INLINE {
          ForEachVector<V>(end - begin,
                           [&](std::int64_t i, auto part) SCONCE_INLINE {
                             V sum = part.Load(total + begin + i);
                             for (int k = 0; k < count; ++k)
                               sum += part.Load(arrays + k * size + begin + i);
                             part.Store(total + begin + i, sum);
                           });
        });
      });
}

}  // namespace

void Multiply(const Product& product,
              absl::FunctionRef<void(Range, Range)> then) {
  if (product.terms == Terms::kRounded) {
    Multiply(InPairs(product), then);
    return;
  }
  if (WorkOf(product) < 2 * kMultiplicationsPerThread) {
    MultiplyHere(product);
    then({.end = product.rows}, {.end = product.columns});
    return;
  }
  for (std::int64_t k = 0; k < product.depth; k += kRoundDepth) {
    const Product terms = TermsOf(product, k, kRoundDepth);
    const int tasks = TasksFor(WorkOf(terms), kMultiplicationsPerThread);
    const Pieces pieces(terms, tasks);
    const bool is_last = k + kRoundDepth >= product.depth;
    ShareOut(pieces.count(), tasks, [&](Range some) {
      pieces.Multiply(terms, some, is_last ? then : Nothing);
    });
  }
}

void Multiply(const Product& product) { Multiply(product, Nothing); }

void MultiplyDeep(const Product& product) {
  if (product.terms == Terms::kRounded) {
    MultiplyDeep(InPairs(product));
    return;
  }
  // Each slice of the depth has a c of its own, which must stay cheap to add.
  const std::int64_t least_depth = product.terms == Terms::kPairs ? 128 : 256;
  const std::int64_t size = product.rows * product.columns;
  const int tasks = TasksFor(WorkOf(product), kMultiplicationsPerThread);
  const auto slices = static_cast<int>(
      std::min<std::int64_t>(tasks, product.depth / least_depth));
  if (slices < 2 ||
      2 * size * slices > product.depth * (product.rows + product.columns)) {
    Multiply(product);
    return;
  }
  thread_local Scratch scratch;
  float* const others = scratch.Floats(size * (slices - 1));
  const auto slice = [&](int i) {
    const Range terms = ShareOf(product.depth, i, slices);
    return Product{.rows = product.rows,
                   .columns = product.columns,
                   .depth = terms.size(),
                   .a = product.a.From(0, terms.begin),
                   .b = product.b.From(terms.begin, 0),
                   .c = i == 0 ? product.c : others + (i - 1) * size,
                   .c_stride = product.columns,
                   .terms = product.terms};
  };
  // No slice is deeper than the last.
  const Product deepest = slice(slices - 1);
  for (std::int64_t k = 0; k < deepest.depth; k += kRoundDepth) {
    const Pieces pieces(TermsOf(deepest, k, kRoundDepth), 1);
    const std::int64_t each = pieces.count();
    ShareOut(each * slices, tasks, [&](Range some) {
      for (std::int64_t i = some.begin / each; i * each < some.end; ++i) {
        pieces.Multiply(TermsOf(slice(static_cast<int>(i)), k, kRoundDepth),
                        {std::max<std::int64_t>(some.begin - i * each, 0),
                         std::min(some.end - i * each, each)},
                        Nothing);
      }
    });
  }
  AddArrays(others, slices - 1, size, product.c);
}

}  // namespace sconce::internal::kernels
