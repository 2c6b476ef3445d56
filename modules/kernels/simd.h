// One source for a kernel, compiled for three instruction sets:
//
//   Vectorized([&]<typename V>() SCONCE_INLINE {
//     ForEachVector<V>(count, [&](std::int64_t i, auto part) SCONCE_INLINE {
//       part.Store(y + i, 2.0f * part.Load(x + i));
//     });
//   });
//
// Mark SCONCE_INLINE every function and lambda that touches a vector. Only
// inlined code gets the wider instructions, and their way of passing vectors.

#ifndef SCONCE_MODULES_KERNELS_SIMD_H_
#define SCONCE_MODULES_KERNELS_SIMD_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#define SCONCE_INLINE __attribute__((always_inline))

// It warns of calls that pass wide vectors, none of which outlives inlining.
#pragma clang diagnostic ignored "-Wpsabi"

namespace sconce::internal::kernels {

enum class InstructionSet : std::uint8_t { kBaseline, kAvx2, kAvx512 };

// The one that ATen uses, which ATEN_CPU_CAPABILITY can lower.
InstructionSet ActiveInstructionSet();

// For tests: lowers it to `most`, or raises it again. Not thread-safe.
void LimitInstructionSet(InstructionSet most);

// These have arithmetic, comparisons and `?:`, and a float converts to them.
template <typename Element, int kCount>
using Vector = Element __attribute__((ext_vector_type(kCount)));

template <typename V>
inline constexpr int kLanes = sizeof(V) / sizeof(float);

// What comparing two V gives: -1 or 0 in each lane.
template <typename V>
using Ints = Vector<std::int32_t, kLanes<V>>;

namespace simd_detail {

template <typename Kernel>
__attribute__((target("avx512f,avx512vl,avx512dq,avx512bw,avx2,fma"),
               min_vector_width(512), noinline)) void
Run(Vector<float, 16>* /*tag*/, const Kernel& kernel) {
  // Stores cannot alias a copy, so its captures stay in registers.
  const Kernel copy = kernel;
  copy.template operator()<Vector<float, 16>>();
}

template <typename Kernel>
__attribute__((target("avx2,fma"), noinline)) void Run(
    Vector<float, 8>* /*tag*/, const Kernel& kernel) {
  const Kernel copy = kernel;
  copy.template operator()<Vector<float, 8>>();
}

template <typename Kernel>
__attribute__((noinline)) void Run(Vector<float, 4>* /*tag*/,
                                   const Kernel& kernel) {
  const Kernel copy = kernel;
  copy.template operator()<Vector<float, 4>>();
}

}  // namespace simd_detail

// Runs `kernel` as a function of its own, compiled for V's instruction set.
template <typename V, typename Kernel>
void VectorizedAs(const Kernel& kernel) {
  simd_detail::Run(static_cast<V*>(nullptr), kernel);
}

// Runs `kernel` with the active instruction set's vector of floats. Capturing
// by value gives the tightest loops.
template <typename Kernel>
void Vectorized(const Kernel& kernel) {
  switch (ActiveInstructionSet()) {
    case InstructionSet::kAvx512:
      return VectorizedAs<Vector<float, 16>>(kernel);
    case InstructionSet::kAvx2:
      return VectorizedAs<Vector<float, 8>>(kernel);
    case InstructionSet::kBaseline:
      return VectorizedAs<Vector<float, 4>>(kernel);
  }
}

// No address needs to be aligned.
template <typename V>
SCONCE_INLINE inline V Load(const float* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof(V));
  return value;
}

template <typename V>
SCONCE_INLINE inline void Store(float* to, V value) {
  __builtin_memcpy(to, &value, sizeof(V));
}

// 0, 1, 2 and so on.
template <typename V>
SCONCE_INLINE inline Ints<V> LaneNumbers() {
  return []<int... kLane>(std::integer_sequence<int, kLane...>) SCONCE_INLINE {
    return Ints<V>{kLane...};
  }(std::make_integer_sequence<int, kLanes<V>>());
}

// Access to all of a vector's lanes.
template <typename V>
struct Whole {
  SCONCE_INLINE V Load(const float* from, float /*fill*/ = 0) const {
    return kernels::Load<V>(from);
  }
  SCONCE_INLINE void Store(float* to, V value) const {
    kernels::Store(to, value);
  }
  SCONCE_INLINE V Keep(V value, float /*fill*/ = 0) const { return value; }
};

// Access to the first `count` lanes. The others read as `fill`, and their
// memory is not touched.
template <typename V>
struct First {
  SCONCE_INLINE V Load(const float* from, float fill = 0) const {
    return __builtin_masked_load(Mask(), from, V(fill));
  }
  SCONCE_INLINE void Store(float* to, V value) const {
    __builtin_masked_store(Mask(), value, to);
  }
  SCONCE_INLINE V Keep(V value, float fill = 0) const {
    return LaneNumbers<V>() < count ? value : V(fill);
  }
  SCONCE_INLINE auto Mask() const {
    return __builtin_convertvector(LaneNumbers<V>() < count,
                                   Vector<bool, kLanes<V>>);
  }

  int count;
};

// Covers [0, count) with `body(index, Whole<V>)`, and at a ragged end
// `body(index, First<V>)`.
template <typename V, typename Body>
SCONCE_INLINE inline void ForEachVector(std::int64_t count, const Body& body) {
  std::int64_t i = 0;
  for (; i + kLanes<V> <= count; i += kLanes<V>) body(i, Whole<V>());
  if (i < count) body(i, First<V>{static_cast<int>(count - i)});
}

// Like the instructions, these give `b` if either is NaN.
template <typename V>
SCONCE_INLINE inline V Max(V a, V b) {
  return a > b ? a : b;
}

template <typename V>
SCONCE_INLINE inline V Min(V a, V b) {
  return a < b ? a : b;
}

template <typename V>
SCONCE_INLINE inline float SumOfLanes(V value) {
  if constexpr (kLanes<V> == 2) {
    return value[0] + value[1];
  } else {
    return SumOfLanes(value.lo + value.hi);
  }
}

// It may overlook NaN.
template <typename V>
SCONCE_INLINE inline float MaxOfLanes(V value) {
  if constexpr (kLanes<V> == 2) {
    return Max<float>(value[0], value[1]);
  } else {
    return MaxOfLanes(Max<Vector<float, kLanes<V> / 2>>(value.lo, value.hi));
  }
}

// Transposes the square whose rows are `rows[0]` to `rows[kLanes<V> - 1]`.
template <typename V>
SCONCE_INLINE inline void Transpose(V* rows) {
  constexpr int kSize = kLanes<V>;
  [&]<int... kLane>(std::integer_sequence<int, kLane...>) SCONCE_INLINE {
#pragma unroll
    for (int round = 1; round < kSize; round *= 2) {
      V zipped[kSize];
#pragma unroll
      for (std::ptrdiff_t i = 0; i < kSize / 2; ++i) {
        const V a = rows[i];
        const V b = rows[i + kSize / 2];
        zipped[2 * i] =
            __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * kSize)...);
        zipped[2 * i + 1] = __builtin_shufflevector(
            a, b, (kSize / 2 + kLane / 2 + kLane % 2 * kSize)...);
      }
#pragma unroll
      for (int i = 0; i < kSize; ++i) rows[i] = zipped[i];
    }
  }(std::make_integer_sequence<int, kSize>());
}

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_SIMD_H_
