// The GPU's side of fused.h. NVRTC compiles it without any header. BFLOAT16
// chooses the 16-bit type, and WIDTH is the length of a normalised row.

// Values that one instruction loads or stores.
template <typename T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T at[kCount];
};
using Half = unsigned short;
using Halves8 = Pack<Half, 8>;
using Halves4 = Pack<Half, 4>;
using Floats4 = Pack<float, 4>;

constexpr int kWarp = 32;
constexpr long long kIgnored = -100;

__device__ float Widen(Half value) {
#if BFLOAT16
  return __uint_as_float(static_cast<unsigned>(value) << 16);
#else
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value));
  return wide;
#endif
}

__device__ Half Narrow(float value) {
  Half narrow;
#if !BFLOAT16
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(value));
#elif __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow) : "f"(value));
#else
  const unsigned bits = __float_as_uint(value);
  narrow = isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  return narrow;
}

__device__ float WarpSum(float value) {
  for (int step = kWarp / 2; step > 0; step /= 2)
    value += __shfl_xor_sync(~0u, value, step);
  return value;
}

#if WIDTH == 0

// A sum of exponentials, as exp(most) * sum.
struct LogSum {
  float most = -3e38f;
  float sum = 0;

  __device__ void Add(float other_most, float other_sum) {
    const float larger = fmaxf(most, other_most);
    sum = sum * __expf(most - larger) + other_sum * __expf(other_most - larger);
    most = larger;
  }

  __device__ void AddWarp() {
    for (int step = kWarp / 2; step > 0; step /= 2)
      Add(__shfl_xor_sync(~0u, most, step), __shfl_xor_sync(~0u, sum, step));
  }
};

// A block takes a row, which starts `packs` after the one before.
extern "C" __global__ void CrossEntropy(const Halves8* logits, long long packs,
                                        long long classes,
                                        const long long* targets,
                                        float* log_sums, float* losses) {
  const Halves8* const row = logits + blockIdx.x * packs;
  LogSum all;
  for (int i = threadIdx.x; i * 8 < classes; i += blockDim.x) {
    const Halves8 pack = row[i];
    float values[8];
    LogSum own;
    for (int j = 0; j < 8; ++j) {
      values[j] = i * 8 + j < classes ? Widen(pack.at[j])
                                      : __uint_as_float(0xff800000);
      own.most = fmaxf(own.most, values[j]);
    }
    for (const float value : values) own.sum += __expf(value - own.most);
    all.Add(own.most, own.sum);
  }
  all.AddWarp();
  __shared__ float2 warps[kWarp];
  if (threadIdx.x % kWarp == 0)
    warps[threadIdx.x / kWarp] = {all.most, all.sum};
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int i = 1; i < blockDim.x / kWarp; ++i) all.Add(warps[i].x, warps[i].y);
  const long long target = targets[blockIdx.x];
  assert(target == kIgnored || (target >= 0 && target < classes));
  const float log_sum = log_sums[blockIdx.x] = all.most + logf(all.sum);
  losses[blockIdx.x] =
      target == kIgnored ? 0 : log_sum - Widen(row[target / 8].at[target % 8]);
}

// It writes whole rows of `packs`, with zeros after the classes.
extern "C" __global__ void CrossEntropyBackward(
    const Halves8* logits, long long packs, long long classes,
    const long long* targets, const float* log_sums, const float* gradient,
    Halves8* result) {
  const long long first = blockIdx.x * packs;
  const long long target = targets[blockIdx.x];
  const float log_sum = log_sums[blockIdx.x];
  const float scale = *gradient;
  for (int i = threadIdx.x; i < packs; i += blockDim.x) {
    Halves8 pack = logits[first + i];
    for (int j = 0; j < 8; ++j) {
      const int index = i * 8 + j;
      const float error =
          __expf(Widen(pack.at[j]) - log_sum) - (index == target ? 1 : 0);
      pack.at[j] =
          index < classes && target != kIgnored ? Narrow(scale * error) : 0;
    }
    result[first + i] = pack;
  }
}

#else

// A warp takes a row, and each of its lanes keeps kTurns packs of it.
constexpr int kPacks = WIDTH / 4;
constexpr int kTurns = (kPacks + kWarp - 1) / kWarp;

template <typename Work>
__device__ void ForOwnPacks(const Work& work) {
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    const int pack = turn * kWarp + threadIdx.x % kWarp;
    if (kPacks % kWarp == 0 || pack < kPacks) work(turn, pack);
  }
}

__device__ long long WarpIndex() {
  return (static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x) /
         kWarp;
}

// `added`, `sums` and `bias` may be null. `moments` gets each row's mean and
// inverse standard deviation.
extern "C" __global__ void AddLayerNorm(const Floats4* x, const Halves4* added,
                                        const Floats4* weight,
                                        const Floats4* bias, float epsilon,
                                        long long rows, Floats4* sums,
                                        Halves4* normed, float2* moments) {
  const long long row = WarpIndex();
  if (row >= rows) return;
  const long long first = row * kPacks;
  Floats4 values[kTurns];
  Halves4 more[kTurns];
  ForOwnPacks([&](int turn, int pack) {
    values[turn] = x[first + pack];
    if (added != nullptr) more[turn] = added[first + pack];
  });
  float total = 0;
  ForOwnPacks([&](int turn, int pack) {
    if (added != nullptr) {
      for (int j = 0; j < 4; ++j) values[turn].at[j] += Widen(more[turn].at[j]);
      sums[first + pack] = values[turn];
    }
    for (const float value : values[turn].at) total += value;
  });
  const float mean = WarpSum(total) / WIDTH;
  float squares = 0;
  ForOwnPacks([&](int turn, int) {
    for (const float value : values[turn].at)
      squares += (value - mean) * (value - mean);
  });
  const float inverse = rsqrtf(WarpSum(squares) / WIDTH + epsilon);
  if (threadIdx.x % kWarp == 0) moments[row] = {mean, inverse};
  ForOwnPacks([&](int turn, int pack) {
    const Floats4 scale = weight[pack];
    const Floats4 shift = bias != nullptr ? bias[pack] : Floats4{};
    Halves4 out;
    for (int j = 0; j < 4; ++j) {
      out.at[j] = Narrow((values[turn].at[j] - mean) * inverse * scale.at[j] +
                         shift.at[j]);
    }
    normed[first + pack] = out;
  });
}

// `of_sums` and `to_added` may be null. Each warp writes two rows of
// `partials`: its share of the weight's gradient, and of the bias's.
extern "C" __global__ void AddLayerNormBackward(
    const Floats4* sums, const float2* moments, const Floats4* weight,
    const Floats4* of_sums, const Halves4* of_normed, long long rows,
    Floats4* to_x, Halves4* to_added, Floats4* partials) {
  Floats4 to_weight[kTurns] = {};
  Floats4 to_bias[kTurns] = {};
  for (long long row = WarpIndex(); row < rows;
       row += gridDim.x * blockDim.x / kWarp) {
    const long long first = row * kPacks;
    Floats4 values[kTurns];
    Floats4 passed[kTurns];
    Halves4 given[kTurns];
    ForOwnPacks([&](int turn, int pack) {
      values[turn] = sums[first + pack];
      given[turn] = of_normed[first + pack];
      passed[turn] = of_sums != nullptr ? of_sums[first + pack] : Floats4{};
    });
    const float2 moment = moments[row];
    float total = 0;
    float along = 0;
    ForOwnPacks([&](int turn, int pack) {
      const Floats4 scale = weight[pack];
      for (int j = 0; j < 4; ++j) {
        float& unit = values[turn].at[j];
        unit = (unit - moment.x) * moment.y;
        const float gradient = Widen(given[turn].at[j]);
        to_weight[turn].at[j] += gradient * unit;
        to_bias[turn].at[j] += gradient;
        total += gradient * scale.at[j];
        along += gradient * scale.at[j] * unit;
      }
    });
    total = WarpSum(total) / WIDTH;
    along = WarpSum(along) / WIDTH;
    ForOwnPacks([&](int turn, int pack) {
      const Floats4 scale = weight[pack];
      Halves4 narrow;
      for (int j = 0; j < 4; ++j) {
        passed[turn].at[j] +=
            moment.y * (Widen(given[turn].at[j]) * scale.at[j] - total -
                        values[turn].at[j] * along);
        narrow.at[j] = Narrow(passed[turn].at[j]);
      }
      to_x[first + pack] = passed[turn];
      if (to_added != nullptr) to_added[first + pack] = narrow;
    });
  }
  ForOwnPacks([&](int turn, int pack) {
    partials[2 * WarpIndex() * kPacks + pack] = to_weight[turn];
    partials[(2 * WarpIndex() + 1) * kPacks + pack] = to_bias[turn];
  });
}

#endif
