#include <ATen/ATen.h>
#include <torch/nn/modules/linear.h>

#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "sconce/modules/classifier.h"
#include "sconce/modules/layers/transformer_parts.h"
#include "sconce/modules/zoo/other/awkward.pb.h"
#include "sconce/modules/zoo/sizes.h"
#include "sconce/modules/zoo_entry.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

namespace nn = torch::nn;
using internal::transformer::Projection;

// The trait lies between a first and a last layer.
class Awkward : public Classifier {
 public:
  using Config = AwkwardConfig;

  static std::shared_ptr<Awkward> Create(const Config& config,
                                         const DataSpec& data);

  Awkward(const Config& config, const DataSpec& data)
      : width_(config.width()),
        first_(AddChild("first", nn::Linear(data.input_size(), width_))),
        last_(AddChild(
            "last",
            nn::Linear(width_, ClassCount(config.num_classes(), data)))) {}

  at::Tensor Logits(const at::Tensor& input) override {
    return forward({{"input", input}}).at("logits");
  }

  TensorDict forward(const TensorDict& batch) override {
    const at::Tensor x = first_(batch.at("input").unsqueeze(-1).flatten(1));
    TensorDict outputs;
    const at::Tensor hidden = Middle(x.tanh(), outputs).tanh();
    outputs.Set("logits", last_(hidden));
    return outputs;
  }

 protected:
  virtual at::Tensor Middle(const at::Tensor& x, TensorDict& outputs) = 0;

  Child<nn::LinearImpl> AddSquare(std::string name) {
    return AddChild(std::move(name), nn::Linear(width_, width_));
  }

  const std::int64_t width_;

 private:
  Child<nn::LinearImpl> first_;
  Child<nn::LinearImpl> last_;
};

class TiedWeights : public Awkward {
 public:
  using Awkward::Awkward;

 private:
  at::Tensor Middle(const at::Tensor& x, TensorDict& /*outputs*/) override {
    return twin_(own_(x).tanh());
  }

  Child<nn::LinearImpl> own_ = AddSquare("own");
  Child<Projection> twin_ =
      AddChild("twin", std::make_shared<Projection>(own_->weight));
};

class RepeatedLayer : public Awkward {
 public:
  using Awkward::Awkward;

 private:
  at::Tensor Middle(const at::Tensor& x, TensorDict& /*outputs*/) override {
    return repeated_(repeated_(x).tanh());
  }

  Child<nn::LinearImpl> repeated_ = AddSquare("repeated");
};

class UnusedParameters : public Awkward {
 public:
  UnusedParameters(const Config& config, const DataSpec& data)
      : Awkward(config, data) {
    AddSquare("unused");
    for (const at::Tensor& parameter : frozen_->parameters()) {
      parameter.set_requires_grad(false);
    }
  }

 private:
  at::Tensor Middle(const at::Tensor& x, TensorDict& /*outputs*/) override {
    return x + frozen_(x);
  }

  Child<nn::LinearImpl> frozen_ = AddSquare("frozen");
};

class DataBranch : public Awkward {
 public:
  using Awkward::Awkward;

 private:
  at::Tensor Middle(const at::Tensor& x, TensorDict& /*outputs*/) override {
    return x + (x.sum().gt(0).item<bool>() ? above_ : below_)(x);
  }

  Child<nn::LinearImpl> above_ = AddSquare("above");
  Child<nn::LinearImpl> below_ = AddSquare("below");
};

class Nest : public nn::Module {
 public:
  using Output = std::tuple<at::Tensor, std::vector<at::Tensor>, TensorDict>;

  explicit Nest(std::int64_t width)
      : linear_(register_module("linear", nn::Linear(width, width))) {}

  Output forward(const at::Tensor& x) {
    const at::Tensor y = linear_(x);
    return {y,
            {y.sin(), y.cos()},
            {{"signs", x.gt(0).to(at::kLong)}, {"energy", y.square().mean()}}};
  }

  static TensorDict Name(const Output& output) {
    const auto& [hidden, waves, extras] = output;
    TensorDict named = {
        {"hidden", hidden}, {"waves/0", waves[0]}, {"waves/1", waves[1]}};
    named.Merge(extras, "extras/");
    return named;
  }

 private:
  nn::Linear linear_;
};

class NestedOutputs : public Awkward {
 public:
  using Awkward::Awkward;

 private:
  at::Tensor Middle(const at::Tensor& x, TensorDict& outputs) override {
    outputs = Nest::Name(nest_(x));
    return outputs.at("hidden");
  }

  Child<Nest> nest_ = AddChild("nest", std::make_shared<Nest>(width_));
};

class IntegerBuffers : public Awkward {
 public:
  using Awkward::Awkward;

 private:
  at::Tensor Middle(const at::Tensor& x, TensorDict& /*outputs*/) override {
    if (is_training()) calls_.add_(1);
    return at::where(negated_, -x, x).index_select(1, order_) *
           (1 + calls_.clamp_max(100).to(x.dtype()) / 100);
  }

  at::Tensor order_ = register_buffer("order", at::randperm(width_, at::kLong));
  at::Tensor negated_ = register_buffer("negated", at::rand({width_}) < 0.5);
  at::Tensor calls_ = register_buffer("calls", at::zeros({}, at::kInt));
};

std::shared_ptr<Awkward> Awkward::Create(const Config& config,
                                         const DataSpec& data) {
  switch (config.kind()) {
    case Config::TIED_WEIGHTS:
      return std::make_shared<TiedWeights>(config, data);
    case Config::REPEATED_LAYER:
      return std::make_shared<RepeatedLayer>(config, data);
    case Config::UNUSED_PARAMETERS:
      return std::make_shared<UnusedParameters>(config, data);
    case Config::DATA_BRANCH:
      return std::make_shared<DataBranch>(config, data);
    case Config::NESTED_OUTPUTS:
      return std::make_shared<NestedOutputs>(config, data);
    default:
      return std::make_shared<IntegerBuffers>(config, data);
  }
}
SCONCE_REGISTER(Model, Awkward);

ZooEntry Tiny(const std::string& kind, ZooAttributes attributes = {}) {
  return ModelEntry(
      {.name = "awkward_" + kind,
       .config = "[sconce.awkward] { width: 8 kind: " + kind + " }",
       .data = {.input_shape = {6}, .num_classes = 3},
       .attributes = std::move(attributes)});
}
SCONCE_ZOO_ENTRY(Tiny("tied_weights"));
SCONCE_ZOO_ENTRY(Tiny("repeated_layer"));
SCONCE_ZOO_ENTRY(Tiny("unused_parameters", {.unused_parameters = {"unused"}}));
SCONCE_ZOO_ENTRY(Tiny("data_branch", {.has_control_flow = true}));
SCONCE_ZOO_ENTRY(Tiny("nested_outputs"));
SCONCE_ZOO_ENTRY(Tiny("integer_buffers"));
// A plain LibTorch module, without a loss.
SCONCE_ZOO_ENTRY(MakeZooEntry(
    "awkward_plain_module", [] { return std::make_shared<Nest>(8); },
    [] { return TensorDict{{"x", at::randn({4, 8})}}; },
    [](Nest& nest, const TensorDict& batch) {
      return nest.forward(batch.at("x"));
    },
    Nest::Name));

}  // namespace
}  // namespace sconce
