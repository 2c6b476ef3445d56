// Logs every kind of value as a run would, for check_tensorboard.py.
//
// Usage: write_logs FOLDER FILE FROM_STEP TO_STEP
//
// It resumes FOLDER after FROM_STEP. FILE holds "values", "gray", "color" and
// "clear", each with a row for each step from 0. TO_STEP is also the config's
// trainer.max_steps.

#include <cstdint>
#include <iostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/trainer/logging/run_log.h"

namespace sconce {
namespace {

void WriteLogs(const char* folder, const TensorDict& data, std::int64_t from,
               std::int64_t to) {
  const auto config = OrThrow(ParseConfig<ExperimentConfig>(
      absl::StrCat("model { mlp { hidden: [8, 4] } } data { digits {} } "
                   "optimizer { sgd { lr: 0.25 } } trainer { max_steps: ",
                   to, " }")));
  internal::Console console(&std::cout);
  const auto log = OrThrow(
      internal::RunLog::Open(LocalFileSystem(), folder,
                             {.jsonl = true, .tensorboard = true, .csv = true},
                             config, from, console));
  for (std::int64_t step = from + 1; step <= to; ++step) {
    const at::Tensor values = data.at("values")[step];
    Metrics line = {{"train/loss", values[0].item<double>()}};
    if (step % 3 == 0) line["=late, \"odd\""] = values[1].item<double>();
    LogRecord record = {.histograms = {{"values", values}},
                        .texts = {{"note", absl::StrCat("é ", step)}}};
    for (const char* name : {"gray", "color", "clear"}) {
      record.images.Set(name, data.at(name)[step]);
    }
    OrThrow(log->Write({.step = step, .position = 1}, line, record));
  }
  log->Finish({.step = to, .metrics = {{"test/accuracy", 0.75}}});
}

}  // namespace
}  // namespace sconce

int main(int argc, char** argv) {
  const absl::Status status = sconce::CatchAsStatus([&] {
    TORCH_CHECK(argc == 5, "usage: write_logs FOLDER FILE FROM_STEP TO_STEP");
    sconce::WriteLogs(argv[1],
                      sconce::OrThrow(sconce::ReadWeights(argv[2])).tensors,
                      std::stoll(argv[3]), std::stoll(argv[4]));
  });
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
