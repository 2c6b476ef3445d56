// Sconce's side of compare.py: loads, splits and fits a table whose target is
// "y", and prints one JSON object.
//
//   measure FILE

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <string>

#include "absl/strings/str_format.h"
#include "sconce/base/status.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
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
  if (argc != 2) {
    std::fputs("usage: measure FILE\n", stderr);
    return 2;
  }
  sconce::DataConfig config;
  config.MutableExtension(sconce::table)->set_path(argv[1]);
  config.MutableExtension(sconce::table)->set_target("y");
  const std::int64_t bytes_before = PeakBytes();
  const auto start = std::chrono::steady_clock::now();
  const auto data = sconce::OrThrow(
      sconce::Registry<sconce::DataModule>::Global().Create(config));
  const std::chrono::duration<double> time =
      std::chrono::steady_clock::now() - start;
  const sconce::DataSplits& splits = data->splits();
  absl::PrintF(
      R"({"seconds": %f, "bytes_before": %d, "peak_bytes": %d, "cells": %d})",
      time.count(), bytes_before, PeakBytes(),
      (splits.train->size() + splits.val->size() + splits.test->size()) *
          (data->spec().input_size() + 1));
}
