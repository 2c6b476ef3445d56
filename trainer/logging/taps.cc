#include "sconce/trainer/logging/taps.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/config/validate.h"

namespace sconce::internal {
namespace {

absl::Status CheckTap(const TapConfig& tap) {
  if (!tap.statistics() && !tap.save()) {
    return absl::InvalidArgumentError("needs statistics or save");
  }
  if (tap.gradients() &&
      (tap.path() == "trainer/backward" || tap.path() == "trainer/update")) {
    return absl::InvalidArgumentError(
        absl::StrCat(tap.path(), " has no gradients"));
  }
  if (tap.has_until_step() && tap.until_step() < tap.from_step()) {
    return absl::InvalidArgumentError("until_step comes before from_step");
  }
  return absl::OkStatus();
}

[[maybe_unused]] const bool kChecked = RegisterConfigCheck(CheckTap);

void Record(const TapConfig& tap, const std::string& name,
            const at::Tensor& result, LogRecord& record) {
  const at::Tensor tensor = result.detach().to_dense();
  if (tap.save()) {
    record.tensors.Set(name, tensor.clone(at::MemoryFormat::Contiguous));
  }
  if (!tap.statistics() || tensor.numel() == 0) return;
  const at::Tensor values =
      (tensor.is_complex() ? tensor.abs() : tensor).to(at::kFloat);
  const auto [deviation, mean] = at::std_mean(values, /*unbiased=*/false);
  const auto [least, most] = at::aminmax(values);
  record.scalars.Merge(
      {{"/mean", mean}, {"/std", deviation}, {"/min", least}, {"/max", most}},
      name);
}

Tap::Function Recorder(const TapConfig& tap, std::string_view suffix,
                       LogRecord* record) {
  return [&tap, suffix, record](std::string_view name, at::Tensor& tensor) {
    if (record != nullptr)
      Record(tap, absl::StrCat("taps/", name, suffix), tensor, *record);
  };
}

}  // namespace

std::vector<TapHandle> AttachTaps(const TapList& taps, std::int64_t step,
                                  Monitor& monitor, LogRecord* record) {
  std::vector<TapHandle> handles;
  for (const TapConfig& config : taps) {
    if (step < config.from_step()) continue;
    if (config.has_until_step() && step > config.until_step()) continue;
    Tap tap = {.on_result = Recorder(config, "", record)};
    if (config.gradients()) tap.on_gradient = Recorder(config, "/grad", record);
    auto handle = monitor.AddTap(config.path(), std::move(tap));
    if (handle.ok()) handles.push_back(*std::move(handle));
  }
  return handles;
}

absl::Status CheckTapPath(const TapConfig& tap, Monitor& monitor) {
  return monitor.AddTap(tap.path(), {}).status();
}

}  // namespace sconce::internal
