#include "sconce/modules/zoo_entry.h"

#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/model.h"

namespace sconce {
namespace {

constexpr std::int64_t kSamples = 4;

TensorDict RandomBatch(const DataSpec& data) {
  std::vector<std::int64_t> shape = data.input_shape;
  shape.insert(shape.begin(), kSamples);
  const bool tokens = data.vocabulary_size > 0;
  const at::Tensor input =
      tokens ? at::randint(data.vocabulary_size, shape, at::kLong)
             : at::randn(shape);
  TensorDict batch = {{"input", input}};
  if (data.num_classes > 0) {
    batch.Set("target", at::randint(data.num_classes, {kSamples}, at::kLong));
  } else if (!data.target_names.empty()) {
    batch.Set("target", at::randn({kSamples, std::ssize(data.target_names)}));
  } else if (tokens) {
    batch.Set("target", input.roll(-1, -1));
  }
  return batch;
}

}  // namespace

ZooEntry ModelEntry(ModelEntryOptions options) {
  if (!options.make_batch) {
    options.make_batch = [data = options.data] { return RandomBatch(data); };
  }
  ZooEntry entry = MakeZooEntry(
      std::move(options.name),
      [config = std::move(options.config), data = std::move(options.data)] {
        return OrThrow(BuildModule<Model>(
            OrThrow(ParseConfig<ModelConfig>(config)), data));
      },
      std::move(options.make_batch),
      [](Model& model, const TensorDict& batch) {
        return model.forward(batch);
      },
      std::identity(), nullptr, std::move(options.attributes));
  entry.loss = [](torch::nn::Module& model, const TensorDict& batch,
                  const TensorDict& outputs) {
    return dynamic_cast<Model&>(model).ComputeLoss(batch, outputs).value;
  };
  return entry;
}

}  // namespace sconce
