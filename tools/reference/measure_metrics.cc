// Prints metrics of saved tensors, for check_metrics.py.
//
// Usage: measure_metrics FILE BATCH_SIZE METRIC...
//
// FILE holds "target", and "logits" or "prediction". Each METRIC is the text of
// a MetricConfig, and gets a line with its result's values.

#include <cstdint>
#include <iostream>
#include <string>

#include "absl/strings/str_format.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/modules/metrics/metric_set.h"

namespace sconce {
namespace {

EvaluatedBatch Slice(TensorDict tensors, std::int64_t begin, std::int64_t end) {
  tensors.Transform([&](const std::string&, const at::Tensor& tensor) {
    return tensor.slice(0, begin, end);
  });
  EvaluatedBatch evaluated = {.batch = tensors, .outputs = tensors};
  if (const at::Tensor* logits = tensors.Find("logits")) {
    const at::Tensor target = tensors.at("target").flatten();
    evaluated.loss = {
        at::cross_entropy_loss(logits->flatten(0, -2).to(at::kDouble), target),
        (target >= 0).sum()};
  }
  return evaluated;
}

void Measure(const TensorDict& tensors, std::int64_t batch_size,
             const char* config) {
  google::protobuf::RepeatedPtrField<MetricConfig> configs;
  *configs.Add() = OrThrow(ParseConfig<MetricConfig>(config));
  internal::MetricSet metrics(configs, {}, /*on_host=*/false);
  for (std::int64_t i = 0; i < tensors.at("target").size(0); i += batch_size) {
    metrics.Add(Slice(tensors, i, i + batch_size));
  }
  const at::Tensor values = metrics.Take().begin()->second.flatten();
  for (const at::Tensor& value : values.unbind()) {
    absl::PrintF("%.17g ", value.item<double>());
  }
  absl::PrintF("\n");
}

}  // namespace
}  // namespace sconce

int main(int argc, char** argv) {
  const absl::Status status = sconce::CatchAsStatus([&] {
    TORCH_CHECK(argc > 3 && std::stoll(argv[2]) > 0,
                "usage: measure_metrics FILE BATCH_SIZE METRIC...");
    const sconce::TensorFile file =
        sconce::OrThrow(sconce::ReadWeights(argv[1]));
    for (int i = 3; i < argc; ++i) {
      sconce::Measure(file.tensors, std::stoll(argv[2]), argv[i]);
    }
  });
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
