// Runs a model of the zoo once, for the scripts that compare it with Python's.
//
//   run_model --config='[sconce.mlp] {}' --input_shape=8 --num_classes=3
//       --weights=w.safetensors --batch=b.safetensors --output=o.safetensors
//
// The output holds "outputs/NAME". For a batch with a "target" it also holds
// "loss" and "gradients/PARAMETER", and with --train, "buffers/NAME" as they
// are afterwards. With --predict it holds only "predictions/NAME".

#include <torch/library.h>

#include <cstdint>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/custom_prediction.h"
#include "sconce/modules/find.h"
#include "sconce/modules/model.h"

ABSL_FLAG(std::string, config, "", "A ModelConfig in text format.");
ABSL_FLAG(std::vector<std::string>, input_shape, {}, "Of one sample.");
ABSL_FLAG(std::int64_t, num_classes, 0, "The data's classes.");
ABSL_FLAG(std::int64_t, vocabulary_size, 0, "The data's tokens.");
ABSL_FLAG(std::string, weights, "", "As model.weights.");
ABSL_FLAG(std::string, batch, "", "A file of named tensors.");
ABSL_FLAG(std::string, output, "", "The file to write.");
ABSL_FLAG(bool, train, false, "Runs in training mode.");
ABSL_FLAG(bool, float64, false, "Runs in 64 bits.");
ABSL_FLAG(bool, predict, false, "Calls the model's Predict.");
ABSL_FLAG(bool, fresh_state, false,
          "Writes the state_dict as it is built, and runs nothing.");
ABSL_FLAG(bool, list, false,
          "Prints a line \"NAME SIZE...\" for each entry of the state_dict. It "
          "allocates no large tensor, so any preset fits.");

namespace sconce {
namespace {

// Tensors of many elements are made on the meta device while this key is on.
constexpr at::DispatchKey kShapesOnly =
    at::DispatchKey::TESTING_ONLY_GenericMode;

at::Tensor EmptyUnlessLarge(c10::SymIntArrayRef shape,
                            std::optional<at::ScalarType> dtype,
                            std::optional<at::Layout> layout,
                            std::optional<at::Device> device,
                            std::optional<bool> pin_memory,
                            std::optional<at::MemoryFormat> format) {
  const c10::impl::ExcludeDispatchKeyGuard below(kShapesOnly);
  if (c10::multiply_integers(C10_AS_INTARRAYREF_SLOW(shape)) > (1 << 16)) {
    device = at::kMeta;
  }
  return at::empty_symint(shape, dtype, layout, device, pin_memory, format);
}

std::shared_ptr<Model> Build() {
  auto config = OrThrow(ParseConfig<ModelConfig>(absl::GetFlag(FLAGS_config)));
  if (const std::string path = absl::GetFlag(FLAGS_weights); !path.empty()) {
    config.set_weights(path);
  }
  DataSpec data = {.num_classes = absl::GetFlag(FLAGS_num_classes),
                   .vocabulary_size = absl::GetFlag(FLAGS_vocabulary_size)};
  for (const std::string& size : absl::GetFlag(FLAGS_input_shape)) {
    data.input_shape.push_back(std::stoll(size));
  }
  return OrThrow(BuildModule<Model>(config, data));
}

void List() {
  torch::Library others(torch::Library::IMPL, "_", kShapesOnly, __FILE__, 0);
  others.fallback(torch::CppFunction::makeFallthrough());
  torch::Library empty(torch::Library::IMPL, "aten", kShapesOnly, __FILE__, 0);
  empty.impl("empty.memory_format", EmptyUnlessLarge);
  const c10::impl::IncludeDispatchKeyGuard shapes_only(kShapesOnly);
  for (const auto& [name, tensor] : StateDict(*Build())) {
    std::cout << name << ' ' << absl::StrJoin(tensor.sizes(), " ") << '\n';
  }
}

TensorDict Run(Model& model) {
  if (absl::GetFlag(FLAGS_float64)) model.Init(at::kCPU, at::kDouble);
  model.train(absl::GetFlag(FLAGS_train));
  const ReadOptions options = {.dtype = model.dtype(), .verbatim = true};
  const TensorDict batch =
      OrThrow(ReadWeights(absl::GetFlag(FLAGS_batch), options)).tensors;
  // So that Python can draw the same dropout.
  torch::manual_seed(0);
  TensorDict results;
  if (absl::GetFlag(FLAGS_predict)) {
    const at::NoGradGuard no_gradients;
    results.Merge(dynamic_cast<CustomPrediction&>(model).Predict(batch),
                  "predictions/");
    return results;
  }
  const TensorDict outputs = model.forward(batch);
  results.Merge(outputs, "outputs/");
  if (model.is_training()) results.Merge(FindBuffers(model), "buffers/");
  if (!batch.contains("target")) return results;
  const at::Tensor loss = model.ComputeLoss(batch, outputs).value;
  loss.backward();
  results.Set("loss", loss);
  for (const auto& [name, parameter] : FindParameters(model)) {
    if (!parameter.grad().defined()) continue;
    results.Set("gradients/" + name, parameter.grad());
  }
  return results;
}

void Main() {
  torch::manual_seed(0);
  if (absl::GetFlag(FLAGS_list)) {
    List();
    return;
  }
  const std::shared_ptr<Model> model = Build();
  TensorDict results =
      absl::GetFlag(FLAGS_fresh_state) ? StateDict(*model) : Run(*model);
  // Copies, so that a tied tensor is written under each of its names.
  results.Transform([](const std::string& /*name*/, const at::Tensor& tensor) {
    return tensor.detach().clone();
  });
  OrThrow(WriteWeights({.tensors = results}, absl::GetFlag(FLAGS_output)));
}

}  // namespace
}  // namespace sconce

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const absl::Status status = sconce::CatchAsStatus(sconce::Main);
  if (!status.ok()) std::cerr << "error: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
