#include "sconce/modules/kernels/bf16.h"

#include <cpuid.h>
#include <immintrin.h>

#include <algorithm>
#include <cstdint>

#include "sconce/modules/kernels/gemm_parts.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/scratch.h"

#define SCONCE_BF16                                                       \
  __attribute__((target("avx512f,avx512vl,avx512dq,avx512bw,avx512bf16"), \
                 min_vector_width(512)))

namespace sconce::internal::kernels {
namespace {

constexpr std::int64_t kWidth = 16;
using Halves = Vector<std::uint16_t, 2 * kWidth>;

bool HasBf16WithoutAmx() {
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  __get_cpuid_count(7, 0, &a, &b, &c, &d);
  if ((d & bit_AMXBF16) != 0) return false;
  return __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 &&
         (a & bit_AVX512BF16) != 0;
}

// Up to kWidth of `count` floats, and zeros for the rest.
SCONCE_BF16 inline __m512 LoadSome(const float* from, std::int64_t stride,
                                   std::int64_t count) {
  count = std::clamp<std::int64_t>(count, 0, kWidth);
  if (stride == 1) return _mm512_maskz_loadu_ps((1U << count) - 1, from);
  __m512 values = {};
  for (std::int64_t i = 0; i < count; ++i) values[i] = from[i * stride];
  return values;
}

SCONCE_BF16 inline Halves Round(__m512 first, __m512 second) {
  return __builtin_bit_cast(Halves, _mm512_cvtne2ps_pbh(second, first));
}

// Pairs neighbours in a row of `count`.
SCONCE_BF16 void PairAlong(const float* row, std::int64_t stride,
                           std::int64_t count, float* to) {
  for (std::int64_t i = 0; i < count; i += 2 * kWidth) {
    const Halves pairs = Round(
        LoadSome(row + i * stride, stride, count - i),
        LoadSome(row + (i + kWidth) * stride, stride, count - i - kWidth));
    __builtin_memcpy(to + i / 2, &pairs, sizeof(pairs));
  }
}

// Pairs two contiguous rows of `count`. A null `second` stands for zeros.
SCONCE_BF16 void PairAcross(const float* first, const float* second,
                            std::int64_t count, float* to) {
  for (std::int64_t i = 0; i < count; i += kWidth) {
    const Halves both = Round(
        LoadSome(first + i, 1, count - i),
        second == nullptr ? __m512{} : LoadSome(second + i, 1, count - i));
    const Halves pairs = __builtin_shufflevector(
        both, both, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23, 8,
        24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    __builtin_memcpy(to + i, &pairs, sizeof(pairs));
  }
}

// Room for `count` floats. An odd number of cache lines keeps rows from
// evicting each other.
std::int64_t StrideFor(std::int64_t count) {
  return (DivideUp(count, kWidth) | 1) * kWidth;
}

// Pairs the columns of `from`, keeping the direction in which it is contiguous.
Matrix Paired(Matrix from, std::int64_t rows, std::int64_t columns,
              Scratch& scratch) {
  constexpr std::int64_t kFloatsPerThread = 8192;
  const std::int64_t pairs = DivideUp(columns, 2);
  if (from.row_stride == 1 && from.column_stride != 1) {
    const std::int64_t stride = StrideFor(rows);
    float* const to = scratch.Floats(pairs * stride);
    ParallelFor(pairs, DivideUp(kFloatsPerThread, 2 * rows),
                [&](std::int64_t begin, std::int64_t end) {
                  for (std::int64_t j = begin; j < end; ++j) {
                    const bool is_alone = 2 * j + 1 == columns;
                    PairAcross(
                        from.From(0, 2 * j).data,
                        is_alone ? nullptr : from.From(0, 2 * j + 1).data, rows,
                        to + j * stride);
                  }
                });
    return {to, 1, stride};
  }
  const std::int64_t stride = StrideFor(pairs);
  float* const to = scratch.Floats(rows * stride);
  ParallelFor(rows, DivideUp(kFloatsPerThread, columns),
              [&](std::int64_t begin, std::int64_t end) {
                for (std::int64_t i = begin; i < end; ++i)
                  PairAlong(from.From(i, 0).data, from.column_stride, columns,
                            to + i * stride);
              });
  return {to, stride, 1};
}

}  // namespace

bool Bf16ProductsPay() {
  static const bool kHasInstructions = HasBf16WithoutAmx();
  return kHasInstructions && ActiveInstructionSet() == InstructionSet::kAvx512;
}

Product InPairs(const Product& product) {
  thread_local Scratch for_a;
  thread_local Scratch for_b;
  Product pairs = product;
  pairs.terms = Terms::kPairs;
  pairs.depth = DivideUp(product.depth, 2);
  pairs.a = Paired(product.a, product.rows, product.depth, for_a);
  pairs.b =
      Paired(product.b.Transposed(), product.columns, product.depth, for_b)
          .Transposed();
  return pairs;
}

}  // namespace sconce::internal::kernels
