#include "sconce/modules/zoo/transformers/generate.h"

#include <ATen/ATen.h>

#include <cmath>
#include <limits>
#include <mutex>
#include <random>
#include <vector>

#include "sconce/modules/layers/transformer_parts.h"

namespace sconce::internal::transformer {
namespace {

// One token for each row of `logits`, by that row's draw.
at::Tensor Choose(const at::Tensor& logits, const at::Tensor& draws,
                  const GenerateConfig& config) {
  if (config.temperature() == 0) return logits.argmax(1);
  at::Tensor scores = logits.to(AtLeastFloat(logits.scalar_type()));
  at::Tensor candidates;
  const bool has_top_p = config.has_top_p() && config.top_p() < 1;
  if (config.top_k() > 0 && config.top_k() < scores.size(1)) {
    std::tie(scores, candidates) = scores.topk(config.top_k(), 1);
  } else if (has_top_p) {
    std::tie(scores, candidates) = scores.sort(1, /*descending=*/true);
  }
  const double temperature =
      std::max<double>(config.temperature(), std::numeric_limits<float>::min());
  const at::Tensor weights =
      ((scores - scores.amax(1, /*keepdim=*/true)) / temperature).exp_();
  at::Tensor sums = weights.cumsum(1);
  // A token is kept if those before it fall short of the share.
  if (has_top_p)
    sums = (weights * (sums - weights).lt(sums.slice(1, -1) * config.top_p()))
               .cumsum(1);
  const at::Tensor chosen = sums.le((draws * sums.select(1, -1)).unsqueeze(1))
                                .sum(1, /*keepdim=*/true)
                                .clamp_max_(sums.size(1) - 1);
  return (candidates.defined() ? candidates.gather(1, chosen) : chosen)
      .squeeze(1);
}

at::Tensor Penalized(const at::Tensor& logits, const at::Tensor& tokens,
                     double penalty) {
  const at::Tensor seen = logits.gather(1, tokens);
  return logits.scatter(1, tokens,
                        at::where(seen < 0, seen * penalty, seen / penalty));
}

// cuDNN's attention builds a plan for each length, and so for every token. The
// switch is the process's, so the last thread to generate turns it back.
class WithoutCudnnAttention {
 public:
  WithoutCudnnAttention() {
    const std::scoped_lock lock(mutex);
    if (users++ == 0) was_on = at::globalContext().userEnabledCuDNNSDP();
    at::globalContext().setSDPUseCuDNN(false);
  }
  ~WithoutCudnnAttention() {
    const std::scoped_lock lock(mutex);
    if (--users == 0) at::globalContext().setSDPUseCuDNN(was_on);
  }

  WithoutCudnnAttention(const WithoutCudnnAttention&) = delete;
  WithoutCudnnAttention& operator=(const WithoutCudnnAttention&) = delete;

 private:
  static inline std::mutex mutex;
  static inline int users = 0;
  static inline bool was_on = false;
};

}  // namespace

at::Tensor Generate(
    const at::Tensor& start, const at::Tensor& prompts,
    const GenerateConfig& config,
    absl::FunctionRef<at::Tensor(const at::Tensor&)> next_logits,
    const std::function<void(const at::Tensor&)>& listener) {
  TORCH_CHECK(prompts.size(1) > 0, "a prompt needs at least one token");
  const WithoutCudnnAttention no_plans;
  const at::Tensor draws = DrawsFor(prompts, config.seed(), config.tokens());
  at::Tensor tokens = at::constant_pad_nd(start, {0, config.tokens()});
  const at::Tensor stops =
      at::tensor(at::IntArrayRef(config.stop_tokens().data(),
                                 config.stop_tokens_size()))
          .to(start.device());
  at::Tensor has_stopped;
  for (std::int64_t i = 0; i < config.tokens(); ++i) {
    const std::int64_t length = start.size(1) + i;
    at::Tensor logits = next_logits(tokens.narrow(1, 0, length));
    if (config.has_repetition_penalty())
      logits = Penalized(logits, tokens.narrow(1, 0, length),
                         config.repetition_penalty());
    if (config.has_vocabulary_size())
      logits = logits.slice(1, 0, config.vocabulary_size());
    at::Tensor chosen = Choose(logits, draws.select(1, i), config);
    if (has_stopped.defined())
      chosen = at::where(has_stopped, tokens.select(1, length - 1), chosen);
    tokens.select(1, length).copy_(chosen);
    if (listener) listener(tokens.narrow(1, 0, length + 1));
    if (config.stop_tokens().empty()) continue;
    has_stopped = chosen.unsqueeze(1).eq(stops).any(1);
    if (has_stopped.all().item<bool>()) return tokens.narrow(1, 0, length + 1);
  }
  return tokens;
}

at::Tensor ForUnpaddedRows(
    const at::Tensor& prompts, const at::Tensor& real,
    absl::FunctionRef<at::Tensor(const at::Tensor&)> generate) {
  if (!real.defined() || real.all().item<bool>()) return generate(prompts);
  std::vector<at::Tensor> rows;
  rows.reserve(prompts.size(0));
  for (std::int64_t i = 0; i < prompts.size(0); ++i) {
    rows.push_back(
        generate(prompts[i].masked_select(real[i].ne(0)).unsqueeze(0)));
  }
  const std::int64_t longest =
      std::ranges::max(rows, {}, &at::Tensor::numel).numel();
  for (at::Tensor& row : rows)
    row =
        at::cat({row, row.slice(1, -1).expand({1, longest - row.numel()})}, 1);
  return at::cat(rows);
}

at::Tensor DrawsFor(const at::Tensor& tokens, std::uint64_t seed,
                    std::int64_t count) {
  constexpr int kFloatBits = std::numeric_limits<float>::digits;
  const at::Tensor rows = tokens.to(at::kCPU, at::kLong).contiguous();
  const at::Tensor draws = at::empty({rows.size(0), count}, at::kFloat);
  float* next = draws.data_ptr<float>();
  for (std::int64_t row = 0; row < rows.size(0); ++row) {
    const auto* first =
        rows.const_data_ptr<std::int64_t>() + row * rows.size(1);
    std::vector<std::uint64_t> key = {seed, seed >> 32};
    key.insert(key.end(), first, first + rows.size(1));
    std::seed_seq sequence(key.begin(), key.end());
    std::mt19937 engine(sequence);
    for (std::int64_t i = 0; i < count; ++i) {
      *next++ = std::ldexp(static_cast<float>(engine() >> (32 - kFloatBits)),
                           -kFloatBits);
    }
  }
  return draws.to(tokens.device());
}

}  // namespace sconce::internal::transformer
