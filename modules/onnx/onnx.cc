#include "sconce/modules/onnx/onnx.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/onnx/convert.h"
#include "sconce/modules/onnx/onnx_file.h"
#include "sconce/modules/onnx/operation.h"
#include "sconce/modules/tree/modes.h"

namespace sconce {
namespace {

using internal::to_onnx::Graph;
using internal::to_onnx::Trace;
using Pass = std::function<TensorDict(const TensorDict&)>;

// The sizes at which the pass is recorded. They share no simple relation, so
// that a formula which fits them all is no accident. A length of 0 or less
// counts back from the example's.
struct Probe {
  std::int64_t samples;
  std::int64_t length;
  std::int64_t own_length;
};
constexpr std::array<Probe, 6> kProbes = {
    {{2, 0, 3}, {3, -1, 4}, {2, -2, 0}, {5, 3, 2}, {4, 2, -1}, {3, 5, 3}}};

class Exporter {
 public:
  Exporter(torch::nn::Module& model, const Pass& pass,
           const TensorDict& example, const OnnxOptions& options)
      : model_(model), pass_(pass), example_(example), options_(options) {
    TORCH_CHECK(!example.empty(), "the example has no inputs");
    const at::Tensor& first = example.begin()->second;
    for (const auto& [name, input] : example) {
      TORCH_CHECK(
          input.defined() && input.is_cpu() && input.dim() > 0 &&
              input.size(0) == first.size(0) && input.size(0) > 1,
          "the example's \"", name,
          "\" must be on the CPU, with a row for each of two or more samples");
    }
    for (const at::Tensor& parameter : model.parameters())
      TORCH_CHECK(parameter.is_cpu(), "the model must be on the CPU");
    if (first.dim() == (first.is_floating_point() ? 3 : 2))
      length_ = first.size(1);
  }

  Graph Run() const {
    // Features that merely look like a sequence make the pass fail at another
    // length.
    const std::vector<Trace> sequences =
        length_ > 3 ? RecordLengths() : std::vector<Trace>();
    std::string cause;
    try {
      if (sequences.size() >= 4)
        return internal::to_onnx::Convert(sequences, example_.names());
    } catch (const internal::to_onnx::VariesWithSize& error) {
      cause = error.what();
    }
    std::vector<Trace> traces;
    traces.reserve(4);
    for (const std::int64_t samples : {2, 3, 5, 4})
      traces.push_back(Record({.samples = samples}, traces.size()));
    Graph graph = internal::to_onnx::Convert(traces, example_.names());
    LOG_IF(WARNING, !cause.empty()) << "The graph takes only the length "
                                    << length_ << ", because of " << cause;
    return graph;
  }

 private:
  std::vector<Trace> RecordLengths() const {
    std::vector<Trace> traces;
    for (const Probe& probe : kProbes) {
      CatchAsStatus([&] {
        traces.push_back(Record(probe, traces.size()));
      }).IgnoreError();
      if (traces.empty()) break;
    }
    return traces;
  }

  // Each trace starts at another sample, so that what depends on the data
  // shows.
  Trace Record(const Probe& probe, std::size_t first_sample) const {
    TensorDict inputs = example_;
    inputs.Transform([&](const std::string& name, at::Tensor input) {
      const bool has_own = std::ranges::count(options_.own_lengths, name) > 0;
      if (input.dim() > 1 && (has_own || input.size(1) == length_)) {
        const std::int64_t length = has_own ? probe.own_length : probe.length;
        input = input.slice(1, 0, length > 0 ? length : input.size(1) + length);
      }
      const at::Tensor rows = (at::arange(probe.samples) +
                               static_cast<std::int64_t>(first_sample)) %
                              input.size(0);
      return input.detach().index_select(0, rows);
    });
    return internal::to_onnx::Record(model_, inputs, pass_,
                                     internal::to_onnx::IsMapped);
  }

  torch::nn::Module& model_;
  const Pass& pass_;
  const TensorDict& example_;
  const OnnxOptions& options_;
  std::int64_t length_ = 0;
};

std::string Described(const onnx::ValueInfoProto& info) {
  const onnx::TypeProto::Tensor& type = info.type().tensor_type();
  const auto add = [](std::string* text,
                      const onnx::TensorShapeProto::Dimension& size) {
    absl::StrAppend(text, size.has_dim_param()
                              ? size.dim_param()
                              : absl::StrCat(size.dim_value()));
  };
  return absl::StrCat(
      info.name(), ": ",
      absl::AsciiStrToLower(onnx::TensorProto::DataType_Name(type.elem_type())),
      " [", absl::StrJoin(type.shape().dim(), ", ", add), "]");
}

}  // namespace

absl::StatusOr<OnnxSignature> ExportOnnx(torch::nn::Module& model,
                                         const Pass& pass,
                                         const TensorDict& example,
                                         const std::filesystem::path& path,
                                         const OnnxOptions& options) {
  return CatchAsStatus([&]() -> absl::StatusOr<OnnxSignature> {
    const at::NoGradGuard no_grad;
    const internal::FastKernels stock_kernels(/*on=*/false);
    const absl::Cleanup restore_modes =
        [&, modes = internal::PathsInEvalMode(model)] {
          internal::SetModes(model, modes);
        };
    model.eval();
    Graph graph = Exporter(model, pass, example, options).Run();
    OnnxSignature signature;
    for (const auto& input : graph.proto().input())
      signature.inputs.push_back(Described(input));
    for (const auto& output : graph.proto().output())
      signature.outputs.push_back(Described(output));
    internal::to_onnx::WriteOnnxFile(std::move(graph), options.metadata,
                                     options.most_inline_bytes, path);
    return signature;
  });
}

absl::StatusOr<OnnxSignature> ExportOnnx(Model& model,
                                         const TensorDict& example,
                                         const std::filesystem::path& path,
                                         const OnnxOptions& options) {
  return ExportOnnx(
      model, [&](const TensorDict& batch) { return model.forward(batch); },
      example, path, options);
}

}  // namespace sconce
