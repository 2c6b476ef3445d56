// Sconce's side of compare.py. Each command runs in a process of its own, and
// prints one JSON object.
//
//   measure save|load|save_large|load_large FOLDER

#include <ATen/ATen.h>
#include <sys/resource.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "sconce/base/file_system.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/store.h"

namespace sconce {
namespace {

using Figures = std::map<std::string, double>;

// One tensor, and so one file, of over 4 GiB.
constexpr std::int64_t kLargeCount = (std::int64_t{1} << 29) + (1 << 24);

template <typename Function>
double Seconds(Function function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

// GPT-2's twelve blocks with Adam's two moments: 432 tensors, 1.02 GB.
Checkpoint TransformerState() {
  constexpr std::int64_t kWidth = 768;
  const std::map<std::string, std::vector<std::int64_t>> layers = {
      {"norm1", {kWidth}},           {"norm2", {kWidth}},
      {"qkv", {3 * kWidth, kWidth}}, {"out", {kWidth, kWidth}},
      {"up", {4 * kWidth, kWidth}},  {"down", {kWidth, 4 * kWidth}}};
  TensorDict weights;
  for (int block = 0; block < 12; ++block) {
    for (const auto& [layer, shape] : layers) {
      weights.Set(absl::StrCat(block, ".", layer, ".weight"), at::rand(shape));
      weights.Set(absl::StrCat(block, ".", layer, ".bias"), at::rand(shape[0]));
    }
  }
  Checkpoint state = {.parts = {{kModelPart, {.tensors = weights}}}};
  for (const auto& [name, weight] : weights) {
    state.parts["optimizer"].tensors.Set(name + ".exp_avg", weight / 2);
    state.parts["optimizer"].tensors.Set(name + ".exp_avg_sq", weight / 4);
  }
  return state;
}

Figures Save(CheckpointStore& store) {
  Checkpoint state = TransformerState();
  Figures figures;
  // As the trainer does after its first step. It would train during the wait.
  const double reserving = Seconds([&] { OrThrow(store.Reserve(state)); });
  OrThrow(store.Wait());
  for (const std::string which : {"first", "later"}) {
    ++state.step;
    figures[which + "_pause"] = Seconds([&] { OrThrow(store.Save(state)); });
    figures[which + "_background"] = Seconds([&] { OrThrow(store.Wait()); });
  }
  figures["first_pause"] += reserving;
  return figures;
}

Figures SaveLarge(CheckpointStore& store) {
  const TensorDict tensors = {{"large", at::arange(kLargeCount)},
                              {"after", at::arange(7)}};
  OrThrow(store.Save({.parts = {{kModelPart, {.tensors = tensors}}}}));
  OrThrow(store.Wait());
  return {};
}

bool CountsUp(const at::Tensor& tensor, std::int64_t count) {
  if (tensor.numel() != count) return false;
  const auto* values = tensor.const_data_ptr<std::int64_t>();
  for (std::int64_t i = 0; i < count; ++i) {
    if (values[i] != i) return false;
  }
  return true;
}

Figures Load(CheckpointStore& store, bool large) {
  NewestCheckpoint newest;
  Figures figures;
  figures["load"] = Seconds([&] { newest = OrThrow(store.LoadNewest()); });
  if (!newest.checkpoint) OrThrow(absl::NotFoundError("nothing was saved"));
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  figures["peak_bytes"] = 1024.0 * usage.ru_maxrss;
  for (const auto& file : std::filesystem::directory_iterator(newest.path)) {
    figures["bytes"] += file.file_size();
  }
  if (large) {
    const TensorDict& tensors = newest.checkpoint->parts[kModelPart].tensors;
    figures["equal"] = CountsUp(tensors.at("large"), kLargeCount) &&
                       CountsUp(tensors.at("after"), 7);
  }
  return figures;
}

absl::StatusOr<Figures> Run(const std::vector<std::string_view>& arguments) {
  if (arguments.size() == 2) {
    CheckpointStore store(LocalFileSystem(), arguments[1]);
    if (arguments[0] == "save") return Save(store);
    if (arguments[0] == "save_large") return SaveLarge(store);
    if (arguments[0] == "load") return Load(store, /*large=*/false);
    if (arguments[0] == "load_large") return Load(store, /*large=*/true);
  }
  return absl::InvalidArgumentError(
      "usage: measure save|load|save_large|load_large FOLDER");
}

}  // namespace
}  // namespace sconce

int main(int argc, char** argv) {
  const auto figures = sconce::CatchAsStatus(
      [&] { return sconce::Run({argv + 1, argv + argc}); });
  if (!figures.ok()) {
    absl::FPrintF(stderr, "%s\n", figures.status().message());
    return 1;
  }
  const auto print = [](std::string* out, const auto& figure) {
    absl::StrAppendFormat(out, "\"%s\": %f", figure.first, figure.second);
  };
  absl::PrintF("{%s}\n", absl::StrJoin(*figures, ", ", print));
  return 0;
}
