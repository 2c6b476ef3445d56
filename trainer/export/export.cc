#include "sconce/trainer/export/export.h"

#include <utility>

#include "absl/strings/match.h"
#include "sconce/base/status.h"
#include "sconce/trainer/export/formats.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/options/resolve.h"
#include "sconce/trainer/predict/output_file.h"

namespace sconce {

absl::StatusOr<ExportSummary> Export(ExperimentConfig config,
                                     const SavedWeights& weights,
                                     const ExportOptions& options) {
  return CatchAsStatus([&]() -> absl::StatusOr<ExportSummary> {
    const std::filesystem::path output = (options.output / "").parent_path();
    TORCH_CHECK(!output.empty(), "--output: must name what to write");
    const std::string format =
        options.format.empty() &&
                absl::EndsWithIgnoreCase(output.string(), ".onnx")
            ? "onnx"
            : options.format;
    TORCH_CHECK(
        format == "onnx" || format == "transformers" || format == "peft",
        "--format: must be onnx, transformers or peft, unless the output ends "
        "in .onnx");
    TORCH_CHECK(options.dtype.empty() || format == "transformers",
                "--dtype: is for --format=transformers");
    if (format == "onnx") {
      TORCH_CHECK(absl::EndsWithIgnoreCase(output.string(), ".onnx") &&
                      !std::filesystem::is_directory(output),
                  output.string(), ": must be a file whose name ends in .onnx");
    } else {
      TORCH_CHECK(!std::filesystem::exists(output) ||
                      (std::filesystem::is_directory(output) &&
                       std::filesystem::is_empty(output)),
                  output.string(),
                  ": exists already; remove it, or choose another output");
      OrThrow(internal::CheckSparesRuns(output));
    }
    TrainerConfig& trainer = *config.mutable_trainer();
    trainer.set_accelerator(TrainerConfig::CPU);
    trainer.clear_device_ids();
    trainer.clear_precision();
    trainer.set_stock_kernels(true);
    internal::Inference inference(
        internal::TrainedModel(internal::Checked(std::move(config)),
                               weights.run_dir, weights.checkpoint));
    const std::shared_ptr<RawInputs> raw =
        internal::CreateIfRegistered<RawInputs>(
            inference.trained().config().data(), inference.fitted());
    const RawInputs inputs =
        raw != nullptr ? *raw : RawInputs{.spec = inference.spec()};
    return ExportSummary{
        .source = inference.trained().source(),
        .notes = format == "onnx"
                     ? internal::WriteOnnx(inference, inputs, output)
                     : internal::WritePublished(
                           inference, inputs, {output, format, options.dtype})};
  });
}

}  // namespace sconce
