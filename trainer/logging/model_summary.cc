#include "sconce/trainer/logging/model_summary.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "sconce/modules/monitor.h"
#include "sconce/modules/tree/tree.h"
#include "sconce/trainer/distributed/model_shards.h"

namespace sconce::internal {
namespace {

std::vector<at::Tensor> Distinct(std::vector<at::Tensor> tensors) {
  std::set<const c10::TensorImpl*> seen;
  std::erase_if(tensors, [&](const at::Tensor& tensor) {
    return !tensor.defined() ||
           !seen.insert(tensor.unsafeGetTensorImpl()).second;
  });
  return tensors;
}

// "Linear" for torch::nn::LinearImpl.
std::string TypeOf(const torch::nn::Module& module) {
  std::string_view name = module.name();
  name = name.substr(0, name.find('<'));
  name.remove_prefix(name.rfind(':') + 1);
  return std::string(absl::StripSuffix(name, "Impl"));
}

void AddChildren(Model& model, const torch::nn::Module& parent,
                 const std::string& path, int depth, bool full,
                 std::vector<ModelSummary::Row>& rows) {
  const auto children = parent.named_children();
  for (const auto& child : children) {
    ModelSummary::Row row = {.path = JoinPath(path, child.key()),
                             .type = TypeOf(*child.value()),
                             .depth = depth};
    for (const at::Tensor& parameter : Distinct(child.value()->parameters())) {
      row.parameters += WholeNumel(model, parameter);
    }
    rows.push_back(row);
    if (full || children.size() == 1) {
      AddChildren(model, *child.value(), row.path, depth + 1, full, rows);
    }
  }
}

void AddShapes(Model& model, absl::FunctionRef<void()> run_forward,
               std::vector<ModelSummary::Row>& rows) {
  std::map<std::string_view, std::string*> shapes;
  for (ModelSummary::Row& row : rows) shapes[row.path] = &row.output_shape;
  std::set<std::string> seen;
  const auto note = [&](std::string_view name, const at::Tensor& result) {
    // The parts of a result have "/KEY" after the path.
    auto found = shapes.find(name);
    if (found == shapes.end())
      found = shapes.find(name.substr(0, name.find('/')));
    if (found == shapes.end() || !seen.emplace(name).second) return;
    absl::StrAppend(found->second, found->second->empty() ? "[" : ", [",
                    absl::StrJoin(result.sizes(), ", "), "]");
  };
  // It fails only for a model with nothing to tap.
  const auto taps = Monitor(&model).AddTap("*", {.on_result = note});
  run_forward();
}

std::string FormatBytes(std::int64_t bytes) {
  if (bytes < 1000) return absl::StrCat(bytes, " B");
  auto size = static_cast<double>(bytes) / 1000;
  std::string_view prefixes = "kMGT";
  while (size >= 999.95 && prefixes.size() > 1) {
    size /= 1000;
    prefixes.remove_prefix(1);
  }
  return absl::StrFormat("%.1f %cB", size, prefixes.front());
}

}  // namespace

ModelSummary SummarizeModel(Model& model, bool full,
                            absl::FunctionRef<void()> run_forward) {
  ModelSummary summary = {.type = TypeOf(model)};
  for (const auto& own : model.named_parameters(/*recurse=*/false)) {
    summary.rows.push_back({.path = own.key(),
                            .type = "Parameter",
                            .parameters = WholeNumel(model, own.value())});
  }
  AddChildren(model, model, "", 0, full, summary.rows);
  AddShapes(model, run_forward, summary.rows);
  for (const at::Tensor& parameter : Distinct(model.parameters())) {
    (parameter.requires_grad() ? summary.trainable_parameters
                               : summary.frozen_parameters) +=
        WholeNumel(model, parameter);
    summary.bytes += WholeNumel(model, parameter) * parameter.element_size();
  }
  for (const at::Tensor& buffer : Distinct(model.buffers())) {
    summary.bytes += buffer.numel() * buffer.element_size();
  }
  return summary;
}

std::string FormatModelSummary(const ModelSummary& summary) {
  std::vector<std::array<std::string, 4>> lines = {
      {"Module", "Type", "Output", "Parameters"}};
  for (const ModelSummary::Row& row : summary.rows) {
    lines.push_back({std::string(2 * row.depth, ' ') + row.path, row.type,
                     row.output_shape.empty() ? "-" : row.output_shape,
                     FormatCount(row.parameters)});
  }
  std::array<int, 4> widths = {};
  for (const auto& line : lines) {
    for (std::size_t i = 0; i < line.size(); ++i) {
      widths[i] = std::max(widths[i], static_cast<int>(line[i].size()));
    }
  }
  std::string text;
  for (const auto& line : lines) {
    absl::StrAppendFormat(&text, "%-*s  %-*s  %-*s  %*s\n", widths[0], line[0],
                          widths[1], line[1], widths[2], line[2], widths[3],
                          line[3]);
  }
  return text + FormatModelTotals(summary);
}

std::string FormatModelTotals(const ModelSummary& summary) {
  return absl::StrFormat(
      "%s parameters: %s trainable, %s frozen; %s",
      FormatCount(summary.trainable_parameters + summary.frozen_parameters),
      FormatCount(summary.trainable_parameters),
      FormatCount(summary.frozen_parameters), FormatBytes(summary.bytes));
}

std::string FormatCount(std::int64_t count) {
  std::string text = absl::StrCat(count);
  for (auto i = std::ssize(text) - 3; i > (count < 0 ? 1 : 0); i -= 3) {
    text.insert(i, ",");
  }
  return text;
}

}  // namespace sconce::internal
