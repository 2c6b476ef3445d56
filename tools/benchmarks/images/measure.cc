// Sconce's side of compare.py: prints the images a second of shuffled epochs.
//
//   measure CONFIG_TEXT THREADS EPOCHS
//
// The calling thread is one of the THREADS that gather.

#include <chrono>
#include <cstdint>
#include <iostream>
#include <string>

#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data.pb.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/loader/prefetcher.h"
#include "sconce/trainer/data/permutation.h"
#include "sconce/trainer/process_tuning.h"

namespace sconce {
namespace {

void RunEpoch(internal::Prefetcher& prefetcher, std::int64_t size,
              std::int64_t batch_size, std::int64_t epoch) {
  for (const at::Tensor& indices :
       Permutation(size, 0, epoch).split(batch_size)) {
    if (prefetcher.full()) prefetcher.Pop();
    prefetcher.Push({.indices = indices, .training = true, .epoch = epoch});
  }
  while (!prefetcher.empty()) prefetcher.Pop();
}

void Measure(const char* text, int threads, int epochs) {
  const DataConfig config = OrThrow(ParseConfig<DataConfig>(text));
  const auto data = OrThrow(Registry<DataModule>::Global().Create(
      config, {.val_fraction = 0, .test_fraction = 0}));
  Dataset& images = *data->splits().train;
  // DataLoader, too, keeps two batches ahead for each worker.
  internal::Prefetcher prefetcher(images, threads - 1, 2 * threads);
  RunEpoch(prefetcher, images.size(), config.batch_size(), 0);
  const auto start = std::chrono::steady_clock::now();
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    RunEpoch(prefetcher, images.size(), config.batch_size(), epoch);
  }
  const std::chrono::duration<double> taken =
      std::chrono::steady_clock::now() - start;
  std::cout << epochs * images.size() / taken.count() << "\n";
}

}  // namespace
}  // namespace sconce

int main(int argc, char** argv) {
  sconce::TuneProcessForTraining();
  const absl::Status status = sconce::CatchAsStatus([&] {
    TORCH_CHECK(argc == 4, "usage: measure CONFIG_TEXT THREADS EPOCHS");
    sconce::Measure(argv[1], std::stoi(argv[2]), std::stoi(argv[3]));
  });
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
