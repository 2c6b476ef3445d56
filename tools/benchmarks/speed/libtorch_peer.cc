// A worker of compare.py, with a loop as LibTorch's tutorial has it: a data
// loader that stacks single samples, stock layers and stock AdamW.

#include <ATen/autocast_mode.h>
#include <torch/torch.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace {

namespace nn = torch::nn;
using Json = nlohmann::json;

class Samples : public torch::data::Dataset<Samples> {
 public:
  // The file holds the inputs and the targets, saved by torch.save.
  explicit Samples(const std::filesystem::path& path) {
    std::vector<char> bytes(std::filesystem::file_size(path));
    std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
    const auto pair = torch::pickle_load(bytes).toTuple();
    inputs_ = pair->elements().at(0).toTensor();
    targets_ = pair->elements().at(1).toTensor();
    if (inputs_.scalar_type() == torch::kByte) inputs_ = inputs_ / 255.0;
  }

  torch::data::Example<> get(std::size_t index) override {
    const auto row = static_cast<std::int64_t>(index);
    return {inputs_[row], targets_[row]};
  }

  std::optional<std::size_t> size() const override { return inputs_.size(0); }

  std::int64_t classes() const {
    return targets_.max().item<std::int64_t>() + 1;
  }

  std::int64_t width() const { return inputs_[0].numel(); }

 private:
  torch::Tensor inputs_;
  torch::Tensor targets_;
};

nn::Linear Projection(std::int64_t inputs, std::int64_t outputs) {
  return nn::Linear(nn::LinearOptions(inputs, outputs).bias(false));
}

// nn::LayerNorm cannot leave out its bias.
torch::Tensor Normed(const torch::Tensor& x, const torch::Tensor& weight) {
  return torch::layer_norm(x, weight.sizes(), weight);
}

class Gpt : public nn::Module {
 public:
  Gpt(std::int64_t vocabulary, std::int64_t context)
      : tokens_(register_module("tokens", nn::Embedding(vocabulary, kWidth))),
        positions_(
            register_parameter("positions", torch::empty({context, kWidth}))),
        norm_(register_parameter("norm", torch::ones(kWidth))) {
    for (int i = 0; i < kLayers; ++i) {
      const std::string n = std::to_string(i);
      blocks_.push_back(
          {register_parameter("attention_norm" + n, torch::ones(kWidth)),
           register_module("inward" + n, Projection(kWidth, 3 * kWidth)),
           register_module("outward" + n, Projection(kWidth, kWidth)),
           register_parameter("mlp_norm" + n, torch::ones(kWidth)),
           register_module("up" + n, Projection(kWidth, 4 * kWidth)),
           register_module("down" + n, Projection(4 * kWidth, kWidth))});
    }
    for (const torch::Tensor& parameter : parameters()) {
      if (parameter.dim() == 2) nn::init::normal_(parameter, 0, 0.02);
    }
  }

  torch::Tensor forward(const torch::Tensor& tokens) {
    torch::Tensor x = tokens_(tokens) + positions_;
    for (Block& block : blocks_) {
      x = x +
          block.outward(Attend(block.inward(Normed(x, block.attention_norm))));
      x = x + block.down(torch::gelu(block.up(Normed(x, block.mlp_norm))));
    }
    return torch::linear(Normed(x, norm_), tokens_->weight);
  }

 private:
  static constexpr int kLayers = 4;
  static constexpr int kHeads = 4;
  static constexpr std::int64_t kWidth = 128;

  struct Block {
    torch::Tensor attention_norm;
    nn::Linear inward;
    nn::Linear outward;
    torch::Tensor mlp_norm;
    nn::Linear up;
    nn::Linear down;
  };

  static torch::Tensor Attend(const torch::Tensor& projected) {
    std::vector<torch::Tensor> parts = projected.chunk(3, 2);
    for (torch::Tensor& part : parts) {
      part = part.unflatten(2, {kHeads, -1}).transpose(1, 2);
    }
    return torch::scaled_dot_product_attention(parts[0], parts[1], parts[2], {},
                                               0, /*is_causal=*/true)
        .transpose(1, 2)
        .flatten(2);
  }

  nn::Embedding tokens_;
  torch::Tensor positions_;
  torch::Tensor norm_;
  std::vector<Block> blocks_;
};

nn::ReLU Relu() { return nn::ReLU(nn::ReLUOptions(/*inplace=*/true)); }

nn::Sequential MakeModel(const std::string& name, const Samples& data) {
  nn::Sequential model;
  if (name == "gpt") {
    model->push_back(Gpt(data.classes(), data.width()));
    return model;
  }
  std::int64_t width = data.width();
  std::vector<std::int64_t> hidden;
  if (name == "digits") {
    hidden = {64};
  } else if (name == "fashion_mlp") {
    hidden = {256, 128, 100};
  } else {
    TORCH_CHECK(name == "fashion_cnn", "no model is called ", name);
    for (const auto& [inputs, outputs] : {std::pair{1, 32}, {32, 64}}) {
      model->push_back(
          nn::Conv2d(nn::Conv2dOptions(inputs, outputs, 3).padding(1)));
      model->push_back(Relu());
      model->push_back(nn::MaxPool2d(2));
    }
    width = std::int64_t{64} * 7 * 7;
    hidden = {128};
  }
  model->push_back(nn::Flatten());
  for (const std::int64_t outputs : hidden) {
    model->push_back(nn::Linear(std::exchange(width, outputs), outputs));
    model->push_back(Relu());
  }
  model->push_back(nn::Linear(width, data.classes()));
  return model;
}

torch::Tensor LossOf(nn::Sequential& model, const torch::data::Example<>& batch,
                     bool bf16) {
  if (bf16) at::autocast::set_autocast_enabled(torch::kCPU, true);
  torch::Tensor loss = nn::functional::cross_entropy(
      model->forward(batch.data).flatten(0, -2), batch.target.flatten());
  if (bf16) {
    at::autocast::set_autocast_enabled(torch::kCPU, false);
    at::autocast::clear_cache();
  }
  return loss;
}

// The protocol of serving.py.
class Turns {
 public:
  // `ready` is the reply after the first step.
  explicit Turns(Json ready) : ready_(std::move(ready)) {}

  // Waits for a request if the turn is over. Returns whether to go on.
  bool CountStep(const torch::Tensor& loss) {
    if (!ready_.is_null()) return Reply(std::exchange(ready_, nullptr));
    const std::chrono::duration<double> time = Clock::now() - start_;
    if (++steps_ < least_steps_ || time.count() < least_seconds_) return true;
    return Reply({{"steps", steps_},
                  {"seconds", time.count()},
                  {"loss", loss.item<double>()}});
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool Reply(const Json& reply) {
    std::cout << reply.dump() << '\n' << std::flush;
    std::string line;
    if (!std::getline(std::cin, line)) return false;
    const Json request = Json::parse(line);
    least_steps_ = request.at("steps");
    least_seconds_ = request.at("seconds");
    steps_ = 0;
    start_ = Clock::now();
    return true;
  }

  Json ready_;
  std::int64_t least_steps_ = 0;
  double least_seconds_ = 0;
  std::int64_t steps_ = 0;
  Clock::time_point start_;
};

void Train(const std::vector<std::string>& arguments) {
  TORCH_CHECK(arguments.size() == 8,
              "usage: libtorch_peer MODEL TENSORS BATCH LR BETA2 WEIGHT_DECAY "
              "CLIP BF16");
  torch::manual_seed(1);
  Samples data(arguments[1]);
  nn::Sequential model = MakeModel(arguments[0], data);
  const auto loader = torch::data::make_data_loader(
      std::move(data).map(torch::data::transforms::Stack<>()),
      torch::data::DataLoaderOptions(std::stoul(arguments[2])).drop_last(true));
  const std::vector<torch::Tensor> parameters = model->parameters();
  torch::optim::AdamW optimizer(
      parameters, torch::optim::AdamWOptions(std::stod(arguments[3]))
                      .betas({0.9, std::stod(arguments[4])})
                      .weight_decay(std::stod(arguments[5])));
  const double clip = std::stod(arguments[6]);
  const bool bf16 = arguments[7] == "1";

  std::int64_t count = 0;
  for (const torch::Tensor& parameter : parameters) count += parameter.numel();
  Turns turns({{"parameters", count}, {"threads", torch::get_num_threads()}});
  while (true) {
    for (const torch::data::Example<>& batch : *loader) {
      optimizer.zero_grad();
      const torch::Tensor loss = LossOf(model, batch, bf16);
      loss.backward();
      if (clip > 0) nn::utils::clip_grad_norm_(parameters, clip);
      optimizer.step();
      if (!turns.CountStep(loss)) return;
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Train({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
