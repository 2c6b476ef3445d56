// Times the three products of a linear layer's step in Sconce's kernel, in
// oneDNN and in the MKL that LibTorch calls. They take turns, and each counter
// is the median of a library's time over Sconce's.

#include <benchmark/benchmark.h>
#include <torch/torch.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

#include "sconce/modules/kernels/gemm.h"
#include "sconce/trainer/process_tuning.h"

namespace sconce {
namespace {

namespace kernels = internal::kernels;
using Work = std::function<void()>;

// c = a b
struct Operands {
  at::Tensor a;
  at::Tensor b;
  at::Tensor c;
  bool sums_over_samples = false;
};

Work InSconce(const Operands& operands) {
  const auto matrix = [](const at::Tensor& x) {
    return kernels::Matrix{x.data_ptr<float>(), x.stride(0), x.stride(1)};
  };
  const kernels::Product product = {.rows = operands.a.size(0),
                                    .columns = operands.b.size(1),
                                    .depth = operands.a.size(1),
                                    .a = matrix(operands.a),
                                    .b = matrix(operands.b),
                                    .c = operands.c.data_ptr<float>(),
                                    .c_stride = operands.c.stride(0)};
  if (operands.sums_over_samples)
    return [product] { kernels::MultiplyDeep(product); };
  return [product] { kernels::Multiply(product); };
}

// The primitive is made once, and untimed.
Work InOneDnn(const Operands& operands) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const auto memory = [&](const at::Tensor& x) {
    return dnnl::memory(
        {x.sizes().vec(), dnnl::memory::data_type::f32, x.strides().vec()},
        engine, x.data_ptr());
  };
  const dnnl::memory a = memory(operands.a);
  const dnnl::memory b = memory(operands.b);
  const dnnl::memory c = memory(operands.c);
  const dnnl::matmul product(dnnl::matmul::primitive_desc(
      engine, a.get_desc(), b.get_desc(), c.get_desc()));
  return [=, stream = dnnl::stream(engine)] {
    product.execute(
        stream, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}});
  };
}

Work InMkl(const Operands& operands) {
  return [own = operands]() mutable { at::mm_out(own.c, own.a, own.b); };
}

double Seconds(const std::vector<Work>& products) {
  constexpr int kRepeats = 4;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kRepeats; ++i) {
    for (const Work& product : products) product();
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
             .count() /
         kRepeats;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void LinearLayer(benchmark::State& state) {
  const at::Tensor x = at::randn({state.range(0), state.range(1)});
  const at::Tensor weight = at::randn({state.range(2), state.range(1)});
  const at::Tensor gradient = at::randn({state.range(0), state.range(2)});
  const std::vector<Operands> step = {
      {x, weight.t(), at::empty_like(gradient)},
      {gradient, weight, at::empty_like(x)},
      {gradient.t(), x, at::empty_like(weight), true}};
  const auto prepare = [&](Work (*library)(const Operands&)) {
    std::vector<Work> products;
    for (const Operands& operands : step) {
      products.push_back(library(operands));
      operands.c.zero_();
      products.back()();
      TORCH_CHECK(operands.c.allclose(operands.a.mm(operands.b), 1e-3, 1e-3));
    }
    return products;
  };
  const std::vector<Work> sconce = prepare(InSconce);
  const std::vector<Work> one_dnn = prepare(InOneDnn);
  const std::vector<Work> mkl = prepare(InMkl);
  std::vector<double> own_seconds;
  std::vector<double> one_dnn_ratios;
  std::vector<double> mkl_ratios;
  while (state.KeepRunning()) {
    own_seconds.push_back(Seconds(sconce));
    one_dnn_ratios.push_back(Seconds(one_dnn) / own_seconds.back());
    mkl_ratios.push_back(Seconds(mkl) / own_seconds.back());
  }
  state.counters["GFLOP/s"] = 6e-9 *
                              static_cast<double>(x.numel() * weight.size(0)) /
                              Median(own_seconds);
  state.counters["oneDNN"] = Median(one_dnn_ratios);
  state.counters["MKL"] = Median(mkl_ratios);
}
BENCHMARK(LinearLayer)
    ->ArgNames({"rows", "inputs", "outputs"})
    ->Args({32, 64, 64})
    ->Args({64, 784, 256})
    ->Args({768, 128, 512})
    ->Args({768, 512, 128})
    ->Args({512, 512, 1536})
    ->Args({1024, 2048, 2048})
    ->Iterations(21);

}  // namespace
}  // namespace sconce

int main(int argc, char** argv) {
  sconce::TuneProcessForTraining();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
