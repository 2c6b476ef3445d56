#include "sconce/modules/zoo/transformers/t5_stack.h"

#include <ATen/ATen.h>

#include <cmath>
#include <limits>
#include <memory>
#include <string>

namespace sconce::internal::transformer {
namespace {

namespace nn = torch::nn;

double InverseRoot(double size) { return 1 / std::sqrt(size); }

std::shared_ptr<Norm> MakeNorm(const T5Config& config) {
  return std::make_shared<Norm>(config.width(), config.norm_epsilon(),
                                Norm::Kind::kRms);
}

// T5 does not scale its scores, and starts with smaller queries instead.
std::shared_ptr<Attention> MakeAttention(const T5Config& config) {
  const double width = config.width();
  const double head = config.head_width();
  return std::make_shared<Attention>(AttentionOptions{
      .projections = {{{"q", InverseRoot(width * head)},
                       {"k", InverseRoot(width)},
                       {"v", InverseRoot(width)},
                       {"o", InverseRoot(config.heads() * head)}}},
      .width = config.width(),
      .heads = config.heads(),
      .key_value_heads = config.heads(),
      .head_width = config.head_width(),
      .bias = false,
      .dropout = config.attention_dropout(),
      .scale = 1});
}

class T5FeedForward : public Module {
 public:
  explicit T5FeedForward(const T5Config& config) {
    const auto linear = [](std::int64_t inputs, std::int64_t outputs) {
      return NormalLinear(inputs, outputs, /*bias=*/false, InverseRoot(inputs));
    };
    const std::int64_t inner = config.feed_forward_width();
    const bool is_gated = config.feed_forward() == T5Config::GATED_GELU;
    if (is_gated) gate_ = AddChild("wi_0", linear(config.width(), inner));
    in_ = AddChild(is_gated ? "wi_1" : "wi", linear(config.width(), inner));
    out_ = AddChild("wo", linear(inner, config.width()));
    dropout_ = AddChild("dropout", nn::Dropout(config.dropout()));
  }

  at::Tensor forward(const at::Tensor& x) {
    const at::Tensor inner = in_(x);
    return out_(
        dropout_(gate_ ? at::gelu(gate_(x), "tanh") * inner : inner.relu()));
  }

 private:
  Child<nn::LinearImpl> gate_;
  Child<nn::LinearImpl> in_;
  Child<nn::LinearImpl> out_;
  Child<nn::DropoutImpl> dropout_;
};

// x + dropout(inner(norm(x))).
template <typename Inner>
class T5Layer : public Module {
 public:
  T5Layer(const T5Config& config, const std::string& name,
          std::shared_ptr<Inner> inner)
      : inner_(AddChild(name, std::move(inner))),
        norm_(AddChild("layer_norm", MakeNorm(config))),
        dropout_(AddChild("dropout", nn::Dropout(config.dropout()))) {}

  template <typename... Rest>
    requires(MapsTensor<Inner> || sizeof...(Rest) > 0)
  at::Tensor forward(const at::Tensor& x, const Rest&... rest) {
    return x + dropout_(inner_(norm_(x), rest...));
  }

  Inner& inner() const { return *inner_; }

 private:
  Child<Inner> inner_;
  Child<Norm> norm_;
  Child<nn::DropoutImpl> dropout_;
};

}  // namespace

class T5Block : public Module {
 public:
  T5Block(const T5Config& config, bool is_decoder) {
    Module& layers = AddGroup(*this, "layer");
    const auto add = [&]<typename Inner>(const char* name,
                                         std::shared_ptr<Inner> inner) {
      return layers.AddChild(
          std::to_string(layers.children().size()),
          std::make_shared<T5Layer<Inner>>(config, name, std::move(inner)));
    };
    own_ = add("SelfAttention", MakeAttention(config));
    if (is_decoder) cross_ = add("EncDecAttention", MakeAttention(config));
    feed_forward_ =
        add("DenseReluDense", std::make_shared<T5FeedForward>(config));
  }

  at::Tensor forward(const at::Tensor& input, const AttentionInputs& own,
                     const AttentionInputs& cross) {
    const at::Tensor x = own_(input, own);
    return feed_forward_(cross_ ? cross_(x, cross) : x);
  }

  Module& own_attention() const { return own_->inner(); }

 private:
  Child<T5Layer<Attention>> own_;
  Child<T5Layer<Attention>> cross_;
  Child<T5Layer<T5FeedForward>> feed_forward_;
};

T5Stack::T5Stack(const T5Config& config, Side side)
    : is_decoder_(side == Side::kDecoder),
      buckets_(config.distance_buckets()),
      max_distance_(config.max_distance()),
      blocks_(AddBlocks<T5Block>(
          *this, "block",
          is_decoder_ ? config.decoder_layers() : config.layers(), config,
          is_decoder_)),
      // All blocks use it, but published files have it in the first.
      bucket_biases_(blocks_[0]->own_attention().AddChild(
          "relative_attention_bias",
          NormalEmbedding(buckets_, config.heads(),
                          InverseRoot(config.width())))),
      norm_(AddChild("final_layer_norm", MakeNorm(config))),
      dropout_(AddChild("dropout", nn::Dropout(config.dropout()))) {
  TORCH_CHECK(max_distance_ > buckets_ / 2, "max_distance is ", max_distance_,
              ", but must be above half of distance_buckets");
}

at::Tensor T5Stack::forward(const at::Tensor& embeddings, const T5Pass& pass) {
  AttentionInputs own = {.mask = {.values = Bias(embeddings, pass)}};
  AttentionInputs cross = {.mask = PaddingMask(pass.real),
                           .memory = pass.memory};
  at::Tensor x = dropout_(embeddings);
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    if (!pass.caches.empty()) {
      own.cache = &pass.caches[i].own;
      cross.cache = &pass.caches[i].memory;
    }
    x = blocks_[i](x, own, cross);
  }
  return dropout_(norm_(x));
}

at::Tensor T5Stack::Bias(const at::Tensor& embeddings,
                         const T5Pass& pass) const {
  const std::int64_t past =
      pass.caches.empty() ? 0 : pass.caches[0].own.length();
  const at::Tensor keys = at::arange(past + embeddings.size(1),
                                     embeddings.options().dtype(at::kLong));
  const at::Tensor offsets = keys - keys.slice(0, past).unsqueeze(1);
  at::Tensor bias = bucket_biases_(Buckets(offsets))
                        .permute({2, 0, 1})
                        .contiguous()
                        .unsqueeze(0);
  const at::Tensor seen =
      is_decoder_ ? offsets <= 0 : PaddingMask(pass.real).values;
  if (!seen.defined()) return bias;
  return at::where(seen, bias, -std::numeric_limits<double>::infinity());
}

at::Tensor T5Stack::Buckets(const at::Tensor& offsets) const {
  // The encoder gives half of them to each direction. Of those, half hold one
  // distance each, and the rest widen by a constant factor.
  const std::int64_t count = is_decoder_ ? buckets_ : buckets_ / 2;
  const std::int64_t exact = count / 2;
  const at::Tensor distances =
      is_decoder_ ? (-offsets).clamp_min(0) : offsets.abs();
  const at::Tensor wide =
      (distances.clamp_min(exact).to(at::kFloat) / exact).log() /
      std::log(static_cast<double>(max_distance_) / exact) * (count - exact);
  const at::Tensor buckets =
      (distances.clamp_max(exact) + wide.to(at::kLong)).clamp_max(count - 1);
  return is_decoder_ ? buckets : buckets + (offsets > 0) * count;
}

}  // namespace sconce::internal::transformer
