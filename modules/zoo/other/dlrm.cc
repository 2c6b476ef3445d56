#include <ATen/ATen.h>
#include <torch/nn/init.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>

#include <cmath>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sconce/modules/classifier.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/zoo/other/dlrm.pb.h"
#include "sconce/modules/zoo/over_preset.h"
#include "sconce/modules/zoo/sizes.h"
#include "sconce/modules/zoo_entry.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

namespace nn = torch::nn;

// In the order of the enum.
constexpr const char* kPresets[] = {
    "bottom: [512, 256, 64, 16] top: [512, 256]",
    "bottom: [512, 256, 64] top: [512, 512, 256]",
    "bottom: [512, 256, 128] top: [1024, 1024, 512, 256]",
};
static_assert(std::size(kPresets) == DlrmConfig::Preset_ARRAYSIZE);

nn::Linear Dense(std::int64_t inputs, std::int64_t outputs) {
  nn::Linear linear(inputs, outputs);
  nn::init::xavier_normal_(linear->weight);
  nn::init::normal_(linear->bias, 0, 1 / std::sqrt(outputs));
  return linear;
}

std::shared_ptr<Sequential> ReluLayers(std::int64_t inputs,
                                       std::span<const std::int32_t> widths) {
  auto layers = std::make_shared<Sequential>();
  for (const std::int64_t outputs : widths) {
    layers->Append(Dense(inputs, outputs));
    layers->Append(nn::ReLU());
    inputs = outputs;
  }
  return layers;
}

nn::EmbeddingBag Table(std::int64_t rows, std::int64_t width) {
  nn::EmbeddingBag table(
      nn::EmbeddingBagOptions(rows, width).mode(torch::kSum));
  nn::init::uniform_(table->weight, -1 / std::sqrt(rows), 1 / std::sqrt(rows));
  return table;
}

class Dlrm : public Classifier {
 public:
  using Config = DlrmConfig;

  Dlrm(const Config& given, const DataSpec& data)
      : id_columns_(given.table_sizes_size()), buckets_(given.buckets()) {
    ExpectNumbers(data);
    FitToData(*this, data, {"sparse"});
    const Config config = internal::OverPreset(given, kPresets[given.preset()]);
    TORCH_CHECK(id_columns_ > 0 || buckets_ > 0,
                "set table_sizes, or buckets for data without ids");
    const std::int64_t width = *config.bottom().rbegin();
    std::vector<std::int64_t> sizes(config.table_sizes().begin(),
                                    config.table_sizes().end());
    if (buckets_ > 0) sizes.insert(sizes.end(), data.input_size(), buckets_);
    const auto tables = register_module("emb_l", std::make_shared<Module>());
    for (const std::int64_t rows : sizes) {
      tables_.push_back(
          tables->AddChild(std::to_string(tables_.size()), Table(rows, width)));
    }
    bottom_ = AddChild("bot_l", ReluLayers(data.input_size(), config.bottom()));
    const std::int64_t pairs = std::ssize(sizes) * (std::ssize(sizes) + 1) / 2;
    const auto top = ReluLayers(width + pairs, config.top());
    const std::int64_t classes = OutputCount(config.num_classes(), data);
    binary_ = classes == 2 && !data.multi_label && !criterion().regresses();
    top->Append(Dense(*config.top().rbegin(), binary_ ? 1 : classes));
    top_ = AddChild("top_l", top);
  }

  at::Tensor Logits(const at::Tensor& input) override {
    return Head({{"input", input}});
  }

  TensorDict forward(const TensorDict& batch) override {
    return criterion().Outputs(Head(batch));
  }

 private:
  at::Tensor Head(const TensorDict& batch) {
    const at::Tensor numbers = batch.at("input").unsqueeze(-1).flatten(1);
    std::vector<at::Tensor> vectors = {bottom_(numbers)};
    const std::vector<at::Tensor> bags = Bags(batch, numbers);
    for (std::size_t i = 0; i < bags.size(); ++i) {
      vectors.push_back(tables_[i](bags[i]));
    }
    const at::Tensor all = at::stack(vectors, 1);
    const std::int64_t count = all.size(1);
    const at::Tensor pairs =
        at::tril_indices(count, count, -1, all.options().dtype(at::kLong));
    const at::Tensor dots = all.bmm(all.mT()).flatten(1).index_select(
        1, pairs[0] * count + pairs[1]);
    const at::Tensor logits = top_(at::cat({vectors[0], dots}, 1));
    // Beside a zero, one logit's softmax is its sigmoid.
    return binary_ ? at::constant_pad_nd(logits, {1, 0}) : logits;
  }

  // For each table, [samples, ids].
  std::vector<at::Tensor> Bags(const TensorDict& batch,
                               const at::Tensor& numbers) const {
    std::vector<at::Tensor> bags;
    if (id_columns_ > 0) {
      const at::Tensor* const ids = batch.Find("sparse");
      TORCH_CHECK(
          ids != nullptr && ids->dim() >= 2 && ids->size(1) == id_columns_,
          "table_sizes needs a \"sparse\" of ", id_columns_,
          " ids a sample in each batch; for data without ids, set "
          "buckets");
      bags = ids->unsqueeze(-1).flatten(2).unbind(1);
    }
    if (buckets_ == 0) return bags;
    const at::Tensor rows = ((numbers.detach() + 3) * (buckets_ / 6.0))
                                .clamp(0, buckets_ - 1)
                                .nan_to_num()
                                .to(at::kLong);
    for (const at::Tensor& column : rows.split(1, 1)) bags.push_back(column);
    return bags;
  }

  std::int64_t id_columns_;
  std::int64_t buckets_;
  bool binary_ = false;
  std::vector<Child<nn::EmbeddingBagImpl>> tables_;
  Child<Sequential> bottom_;
  Child<Sequential> top_;
};
SCONCE_REGISTER(Model, Dlrm);

ZooEntry Tiny(const char* name, const std::string& fields,
              const std::vector<std::int64_t>& ids_shape) {
  return ModelEntry({.name = name,
                     .config = "[sconce.dlrm] { bottom: [16, 8] top: [16] "
                               "table_sizes: [10, 100, 1000] " +
                               fields + "}",
                     .data = {.input_shape = {5}, .num_classes = 2},
                     .make_batch = [ids_shape]() -> TensorDict {
                       return {
                           {"input", at::randn({8, 5})},
                           {"sparse", at::randint(10, ids_shape, at::kLong)},
                           {"target", at::randint(2, {8}, at::kLong)}};
                     }});
}
SCONCE_ZOO_ENTRY(Tiny("dlrm_clicks", "", {8, 3}));
SCONCE_ZOO_ENTRY(Tiny("dlrm_bags", "buckets: 4 num_classes: 3", {8, 3, 4}));

}  // namespace
}  // namespace sconce
