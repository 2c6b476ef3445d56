// Exports an entry of the zoo or a .pt2 archive to ONNX, for check_onnx.py.
//
//   export_onnx                      lists the entries
//   export_onnx NAME|NET.pt2 STEM    writes STEM.onnx and STEM.safetensors
//
// The second file holds "inputs/NAME" and "outputs/NAME" of seven samples, and
// for a graph that takes any length, of a shorter one than the example's.

#include <iostream>
#include <string>

#include "absl/strings/match.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/modules/exported/sample_entry.h"
#include "sconce/modules/onnx/onnx.h"
#include "sconce/registry/zoo.h"

namespace sconce {
namespace {

void Run(const std::string& name, const std::string& stem) {
  const ZooEntry entry = name.ends_with(".pt2")
                             ? internal::exported::SampleEntry(name)
                             : *OrThrow(Zoo::Global().Find(name));
  const auto model = entry.build();
  TensorDict example;
  for (const auto& [key, tensor] : entry.make_batch()) {
    if (key != "target" || name.ends_with(".pt2")) example.Set(key, tensor);
  }
  const auto pass = [&](const TensorDict& batch) {
    TensorDict outputs;
    // As in `train export`, a loss is left out.
    for (const auto& [key, output] :
         entry.transform(entry.forward(*model, batch))) {
      if (output.dim() > 0) outputs.Set(key, output);
    }
    return outputs;
  };
  const OnnxSignature signature =
      OrThrow(ExportOnnx(*model, pass, example, stem + ".onnx"));
  const std::int64_t length =
      absl::StrContains(signature.inputs.at(0), "length")
          ? example.begin()->second.size(1)
          : 0;
  example.Transform([&](const std::string& /*name*/, const at::Tensor& input) {
    const at::Tensor rows =
        input.index_select(0, at::arange(7) % input.size(0));
    return rows.dim() > 1 && rows.size(1) == length
               ? rows.slice(1, 0, length * 3 / 5).clone()
               : rows;
  });
  const at::NoGradGuard no_grad;
  model->eval();
  TensorFile file;
  file.tensors.Merge(example, "inputs/");
  file.tensors.Merge(pass(example), "outputs/");
  file.tensors.Transform(
      [](const std::string& /*name*/, const at::Tensor& tensor) {
        return tensor.clone();
      });
  OrThrow(WriteWeights(file, stem + ".safetensors"));
}

}  // namespace
}  // namespace sconce

int main(int argc, char** argv) {
  if (argc != 3) {
    for (const std::string& name : sconce::Zoo::Global().names())
      std::cout << name << '\n';
    return 0;
  }
  const absl::Status status =
      sconce::CatchAsStatus([&] { sconce::Run(argv[1], argv[2]); });
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
