// Runs `forward` of a run's result once, for check_pretrained.py.
//
//   run_saved RUN BATCH.safetensors OUTPUT.safetensors

#include <filesystem>
#include <iostream>

#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/trainer/predict/inference.h"

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "Usage: run_saved RUN BATCH.safetensors OUTPUT.safetensors\n";
    return 2;
  }
  const absl::Status status = sconce::CatchAsStatus([&] {
    sconce::ExperimentConfig config;
    sconce::OrThrow(sconce::LoadConfig(
        {.files = {std::filesystem::path(argv[1]) / "config.txtpb"}}, &config));
    sconce::internal::Inference inference(
        sconce::internal::TrainedModel(config, argv[1], "best"));
    const at::NoGradGuard no_grad;
    return sconce::WriteWeights(
        {.tensors = inference.model().forward(
             sconce::OrThrow(sconce::ReadWeights(argv[2])).tensors)},
        argv[3]);
  });
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
