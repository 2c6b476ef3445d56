#include "sconce/modules/kernels/attention_head.h"

#include <algorithm>
#include <limits>

#include "sconce/modules/kernels/dropout_mask.h"
#include "sconce/modules/kernels/scratch.h"
#include "sconce/modules/kernels/simd.h"
#include "sconce/modules/kernels/vector_math.h"

namespace sconce::internal::kernels {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Some queries, and the keys that any of them sees. Their scores have a row
// for each key, so that the softmax never sums across a vector.
struct Block {
  std::int64_t first;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t stride;
  Lookahead* lookahead;
};

// Short causal sequences waste less of the triangle in narrow blocks.
std::int64_t BlockSize(const AttentionForm& form) {
  return form.causal && form.queries < 256 ? 32 : 64;
}

// About how many tiles one product has, over all blocks.
std::int64_t TilesOf(const AttentionForm& form) {
  const std::int64_t blocks =
      (form.queries + BlockSize(form) - 1) / BlockSize(form);
  return (form.causal ? blocks + 1 : 2 * blocks) * form.keys / 2 /
         (kTileRows + 2);
}

Block BlockAt(const AttentionForm& form, std::int64_t first,
              Lookahead& lookahead) {
  const std::int64_t queries = std::min(BlockSize(form), form.queries - first);
  return {
      .first = first,
      .queries = queries,
      .keys = form.causal ? std::min(form.keys, first + queries) : form.keys,
      .stride = BlockSize(form),
      .lookahead = &lookahead};
}

// Writes the dot products of `by_key`'s rows with the block's of `by_query`.
void Score(const AttentionForm& form, const Block& block, Matrix by_key,
           Matrix by_query, float* scores) {
  MultiplyHere({.rows = block.keys,
                .columns = block.queries,
                .depth = form.width,
                .a = by_key,
                .b = by_query.From(block.first, 0).Transposed(),
                .c = scores,
                .c_stride = block.stride},
               block.lookahead);
}

// Writes the block's rows of `result`: sums of `by_key`'s rows.
void MixKeys(const AttentionForm& form, const Block& block,
             const float* weights, Matrix by_key, OutputRows result) {
  MultiplyHere({.rows = block.queries,
                .columns = form.width,
                .depth = block.keys,
                .a = {weights, 1, block.stride},
                .b = by_key,
                .c = result.data + block.first * result.stride,
                .c_stride = result.stride},
               block.lookahead);
}

// Adds to each key's row of `result` a sum of the block's rows of `by_query`.
void MixQueries(const AttentionForm& form, const Block& block,
                const float* weights, Matrix by_query, float* result) {
  MultiplyHere({.rows = block.keys,
                .columns = form.width,
                .depth = block.queries,
                .a = {weights, block.stride},
                .b = by_query.From(block.first, 0),
                .c = result,
                .c_stride = form.width,
                .addend = result},
               block.lookahead);
}

// The keys of one vector of queries, which starts at `query`.
template <typename V>
struct Sight {
  SCONCE_INLINE Sight(const AttentionForm& form, const Block& block,
                      std::int64_t query)
      : by_all(form.causal ? std::min(block.keys, query + 1) : block.keys),
        by_any(form.causal ? std::min(block.keys, query + kLanes<V>)
                           : block.keys),
        query(query) {}

  SCONCE_INLINE V Masked(std::int64_t key, V score) const {
    if (key < by_all) return score;
    return LaneNumbers<V>() >= static_cast<int>(key - query) ? score
                                                             : V(-kInfinity);
  }

  // How many are seen.
  std::int64_t by_all;
  std::int64_t by_any;
  std::int64_t query;
};

// Returns what the scores must still be multiplied by.
float Mask(const AttentionForm& form, const Block& block, float* scores) {
  if (form.mask.data == nullptr) return form.scale;
  Vectorized([=]<typename V>() SCONCE_INLINE {
    for (std::int64_t key = 0; key < block.keys; ++key) {
      const Matrix mask = form.mask.From(block.first, key);
      float* const row = scores + key * block.stride;
      if (mask.row_stride == 0) {
        ForEachVector<V>(
            block.queries, [&](std::int64_t j, auto part) SCONCE_INLINE {
              part.Store(row + j, part.Load(row + j) * form.scale + *mask.data);
            });
        continue;
      }
      for (std::int64_t j = 0; j < block.queries; ++j)
        row[j] = row[j] * form.scale + *mask.From(j, 0).data;
    }
  });
  return 1;
}

// Applies dropout to a block's weights, or to their gradients.
void Drop(const AttentionForm& form, const Block& block, float* weights) {
  if (form.dropout == 0) return;
  Vectorized([=]<typename V>() SCONCE_INLINE {
    for (std::int64_t key = 0; key < block.keys; ++key) {
      ForEachVector<V>(
          block.queries, [&](std::int64_t j, auto part) SCONCE_INLINE {
            float* const weight = weights + key * block.stride + j;
            part.Store(weight, part.Load(weight) *
                                   DropoutFactors<V>(
                                       form.dropout, form.seed,
                                       key * form.queries + block.first + j));
          });
    }
  });
}

// Turns scores into weights.
void Softmax(const AttentionForm& form, const Block& block, float* scores,
             float* normalizers) {
  const float scale = Mask(form, block, scores);
  Vectorized([=]<typename V>() SCONCE_INLINE {
    ForEachVector<V>(block.queries, [&](std::int64_t j,
                                        auto part) SCONCE_INLINE {
      const Sight<V> sight(form, block, block.first + j);
      const auto score = [&](std::int64_t key) SCONCE_INLINE {
        return sight.Masked(key,
                            part.Load(scores + key * block.stride + j) * scale);
      };
      // Finite, so that a query whose scores are all -inf gets no weights.
      V largest = std::numeric_limits<float>::lowest();
      for (std::int64_t key = 0; key < sight.by_any; ++key)
        largest = Max(score(key), largest);
      V sum = 0.0f;
      for (std::int64_t key = 0; key < sight.by_any; ++key) {
        const V weight = ExpOfNonPositive(score(key) - largest);
        sum += weight;
        Store(scores + key * block.stride + j, weight);
      }
      sum = sum == 0.0f ? V(1.0f) : sum;
      const V share = 1.0f / sum;
      for (std::int64_t key = 0; key < block.keys; ++key) {
        float* const weight = scores + key * block.stride + j;
        Store(weight, key < sight.by_any ? Load<V>(weight) * share : V(0.0f));
      }
      part.Store(normalizers + block.first + j, largest);
      part.Store(normalizers + form.queries + block.first + j, share);
    });
  });
}

// `weights` come as scores. `slopes` come as the weights' gradients, and leave
// as the scores'.
void DifferentiateSoftmax(const AttentionForm& form, const Block& block,
                          const float* normalizers, float* weights,
                          float* slopes) {
  const float scale = Mask(form, block, weights);
  Vectorized([=]<typename V>() SCONCE_INLINE {
    ForEachVector<V>(block.queries, [&](std::int64_t j,
                                        auto part) SCONCE_INLINE {
      const Sight<V> sight(form, block, block.first + j);
      const V largest = part.Load(normalizers + block.first + j);
      const V share = part.Load(normalizers + form.queries + block.first + j);
      V mean = 0.0f;
      for (std::int64_t key = 0; key < sight.by_any; ++key) {
        const std::int64_t at = key * block.stride + j;
        const V weight =
            ExpOfNonPositive(
                sight.Masked(key, part.Load(weights + at) * scale) - largest) *
            share;
        mean += weight * part.Load(slopes + at);
        Store(weights + at, weight);
      }
      for (std::int64_t key = 0; key < sight.by_any; ++key) {
        const std::int64_t at = key * block.stride + j;
        Store(slopes + at, Load<V>(weights + at) * form.scale *
                               (part.Load(slopes + at) - mean));
      }
      for (std::int64_t key = sight.by_any; key < block.keys; ++key) {
        Store(weights + key * block.stride + j, V(0.0f));
        Store(slopes + key * block.stride + j, V(0.0f));
      }
    });
  });
}

// Copies rows, or adds them to those that are there.
void Move(Matrix from, std::int64_t rows, std::int64_t width, OutputRows to,
          bool add) {
  Vectorized([=]<typename V>() SCONCE_INLINE {
    for (std::int64_t i = 0; i < rows; ++i) {
      float* const row = to.data + i * to.stride;
      ForEachVector<V>(width, [&](std::int64_t j, auto part) SCONCE_INLINE {
        const V value = part.Load(from.From(i, 0).data + j);
        part.Store(row + j, add ? value + part.Load(row + j) : value);
      });
    }
  });
}

// A head's rows lie far apart, where they would evict each other.
Matrix Gathered(Matrix from, std::int64_t rows, std::int64_t width,
                Scratch& scratch) {
  if (from.column_stride != 1 || from.row_stride == width) return from;
  float* const to = scratch.Floats(rows * width);
  Move(from, rows, width, {to, width}, /*add=*/false);
  return {to, width};
}

struct Workspace {
  Head Gather(const AttentionForm& form, const Head& head) {
    return {Gathered(head.queries, form.queries, form.width, queries),
            Gathered(head.keys, form.keys, form.width, keys),
            Gathered(head.values, form.keys, form.width, values)};
  }

  Scratch queries;
  Scratch keys;
  Scratch values;
  Scratch gradient;
  Scratch scores;
  Scratch sums;
};

thread_local Workspace workspace;

}  // namespace

void AttendHead(const AttentionForm& form, const Head& head, OutputRows result,
                float* normalizers, Lookahead& lookahead) {
  const Head near = workspace.Gather(form, head);
  lookahead.SpreadOver(2 * TilesOf(form));
  float* const scores = workspace.scores.Floats(form.keys * BlockSize(form));
  for (std::int64_t first = 0; first < form.queries; first += BlockSize(form)) {
    const Block block = BlockAt(form, first, lookahead);
    Score(form, block, near.keys, near.queries, scores);
    Softmax(form, block, scores, normalizers);
    Drop(form, block, scores);
    MixKeys(form, block, scores, near.values, result);
  }
}

void WriteDropoutFactors(const AttentionForm& form, float* factors) {
  std::fill_n(factors, form.keys * form.queries, 1.0f);
  Drop(form, {0, form.queries, form.keys, form.queries, nullptr}, factors);
}

void DifferentiateHead(const AttentionForm& form, const Head& head,
                       const float* normalizers, Matrix gradient,
                       const HeadGradients& results, Lookahead& lookahead) {
  const Head near = workspace.Gather(form, head);
  gradient = Gathered(gradient, form.queries, form.width, workspace.gradient);
  lookahead.SpreadOver(5 * TilesOf(form));
  float* const weights =
      workspace.scores.Floats(2 * form.keys * BlockSize(form));
  float* const slopes = weights + form.keys * BlockSize(form);
  float* const key_sums = workspace.sums.Floats(2 * form.keys * form.width);
  float* const value_sums = key_sums + form.keys * form.width;
  std::fill_n(key_sums, 2 * form.keys * form.width, 0.0f);
  for (std::int64_t first = 0; first < form.queries; first += BlockSize(form)) {
    const Block block = BlockAt(form, first, lookahead);
    Score(form, block, near.keys, near.queries, weights);
    Score(form, block, near.values, gradient, slopes);
    Drop(form, block, slopes);
    DifferentiateSoftmax(form, block, normalizers, weights, slopes);
    Drop(form, block, weights);
    MixQueries(form, block, weights, gradient, value_sums);
    MixQueries(form, block, slopes, near.queries, key_sums);
    MixKeys(form, block, slopes, near.keys, results.queries);
  }
  Move({key_sums, form.width}, form.keys, form.width, results.keys,
       results.shared);
  Move({value_sums, form.width}, form.keys, form.width, results.values,
       results.shared);
}

}  // namespace sconce::internal::kernels
