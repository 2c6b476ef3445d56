// Sconce's side of compare.py: loads, splits and fits a table whose target is
// "y", and prints one JSON object. With "stream", the table streams whatever
// its size, and a shuffled epoch is read too.
//
//   measure PATH [stream]

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <string>

#include "absl/strings/str_format.h"
#include "sconce/base/status.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/loader/batches.h"
#include "sconce/trainer/data/table/table.pb.h"

namespace {

// Unlike getrusage's figure, it does not start from the parent's.
std::int64_t PeakBytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  std::int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    std::fputs("usage: measure PATH [stream]\n", stderr);
    return 2;
  }
  sconce::DataConfig config;
  config.MutableExtension(sconce::table)->set_path(argv[1]);
  config.MutableExtension(sconce::table)->set_target("y");
  const bool streams = argc == 3;
  if (streams) config.MutableExtension(sconce::table)->set_max_memory_bytes(0);
  const std::int64_t bytes_before = PeakBytes();
  const std::clock_t cpu_start = std::clock();
  const auto start = std::chrono::steady_clock::now();
  const auto data = sconce::OrThrow(
      sconce::Registry<sconce::DataModule>::Global().Create(config));
  const auto loaded = std::chrono::steady_clock::now();
  const double cpu_seconds =
      static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;
  const sconce::DataSplits& splits = data->splits();
  if (streams) {
    config.set_batch_size(1024);
    sconce::TrainingBatches batches(*splits.train, config, /*seed=*/1);
    for (std::int64_t at = 0; at < batches.samples_per_epoch(); at += 1024)
      batches.At(0, at);
  }
  using Seconds = std::chrono::duration<double>;
  absl::PrintF(
      R"({"seconds": %f, "cpu_seconds": %f, "epoch_seconds": %f, )"
      R"("bytes_before": %d, "peak_bytes": %d, "cells": %d})",
      Seconds(loaded - start).count(), cpu_seconds,
      Seconds(std::chrono::steady_clock::now() - loaded).count(), bytes_before,
      PeakBytes(),
      (splits.train->size() + splits.val->size() + splits.test->size()) *
          (data->spec().input_size() + 1));
}
