// Writes the tensors of a data config for the scripts beside it to check.
//
//   dump_data CONFIG_TEXT train|augmented|test OUTPUT.safetensors
//
// Nothing is held out. "augmented" is the first epoch of seed 7, unshuffled.

#include <iostream>
#include <string_view>

#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data.pb.h"
#include "sconce/trainer/data/data_module.h"

namespace sconce {
namespace {

void Dump(std::string_view text, std::string_view split, const char* output) {
  const DataConfig config = OrThrow(ParseConfig<DataConfig>(text));
  SplitPlan plan = {.val_fraction = 0};
  if (config.has_test_fraction()) plan.test_fraction = config.test_fraction();
  const auto data =
      OrThrow(Registry<DataModule>::Global().Create(config, plan));
  const auto dataset =
      split == "test" ? data->splits().test : data->splits().train;
  TORCH_CHECK(dataset != nullptr, "there is no such split");
  OrThrow(WriteWeights(
      {dataset->Gather({.indices = at::arange(dataset->size()),
                        .training = split == "augmented",
                        .seed = 7}),
       {{"class_names", absl::StrJoin(data->spec().class_names, "\n")}}},
      output));
}

}  // namespace
}  // namespace sconce

int main(int argc, char** argv) {
  const absl::Status status = sconce::CatchAsStatus([&] {
    TORCH_CHECK(argc == 4, "usage: dump_data CONFIG_TEXT SPLIT OUTPUT");
    sconce::Dump(argv[1], argv[2], argv[3]);
  });
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
