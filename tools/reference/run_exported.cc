// Runs an exported model once on the example in its archive, for
// check_exported.py.
//
//   run_exported NET.pt2 OUTPUT.safetensors [float64]
//
// The output holds "loss" and "gradients/PARAMETER" from training mode, and
// then "outputs/NAME" from eval mode.

#include <iostream>
#include <string>

#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/modules/exported/sample_entry.h"
#include "sconce/modules/find.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/module.h"

namespace sconce {
namespace {

void Run(const std::string& archive, const std::string& output,
         at::ScalarType dtype) {
  const ZooEntry entry =
      internal::exported::SampleEntry(archive, /*freeze_unreached=*/false);
  const auto model = entry.build();
  dynamic_cast<Module&>(*model).Init(at::kCPU, dtype);
  const TensorDict batch = entry.make_batch();
  const auto forward = [&] {
    const internal::FastKernels fast;
    // So that Python can draw the same numbers.
    torch::manual_seed(0);
    return entry.transform(entry.forward(*model, batch));
  };
  TensorDict results = {{"loss", entry.loss(*model, batch, forward())}};
  if (results.at("loss").requires_grad()) results.at("loss").backward();
  for (const auto& [name, parameter] : FindParameters(*model)) {
    if (parameter.grad().defined())
      results.Set("gradients/" + name, parameter.grad());
  }
  model->eval();
  results.Merge(forward(), "outputs/");
  results.Transform([](const std::string& /*name*/, const at::Tensor& tensor) {
    return tensor.detach().clone();
  });
  OrThrow(WriteWeights({.tensors = results}, output));
}

}  // namespace
}  // namespace sconce

int main(int argc, char** argv) {
  const bool is_wide = argc == 4 && std::string(argv[3]) == "float64";
  if (argc != 3 && !is_wide) {
    std::cerr << "Usage: run_exported NET.pt2 OUTPUT.safetensors [float64]\n";
    return 2;
  }
  const absl::Status status = sconce::CatchAsStatus([&] {
    sconce::Run(argv[1], argv[2], is_wide ? at::kDouble : at::kFloat);
  });
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
