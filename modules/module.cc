#include "sconce/modules/module.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/logging.h"

namespace sconce {
namespace {

template <typename Predicate>
at::Tensor FirstParameter(const torch::nn::Module& module,
                          const Predicate& wanted) {
  for (const at::Tensor& parameter : module.parameters(/*recurse=*/false)) {
    if (wanted(parameter)) return parameter;
  }
  for (const auto& child : module.children()) {
    at::Tensor found = FirstParameter(*child, wanted);
    if (found.defined()) return found;
  }
  return {};
}

void WarnOfStrays(const torch::OrderedDict<std::string, at::Tensor>& tensors,
                  std::string_view kind, at::Device device) {
  constexpr std::size_t kNamesShown = 5;
  std::vector<std::string> names;
  for (const auto& tensor : tensors) {
    const at::Device actual = tensor->device();
    if (actual.type() != device.type() ||
        (actual.has_index() && device.has_index() && actual != device)) {
      names.push_back(tensor.key());
    }
  }
  if (names.empty()) return;
  std::ranges::sort(names);
  const std::size_t count = names.size();
  names.resize(std::min(count, kNamesShown));
  LOG(WARNING) << count << " " << kind << (count == 1 ? " is" : "s are")
               << " not on " << device << ": " << absl::StrJoin(names, ", ")
               << (count > kNamesShown ? ", ..." : "");
}

}  // namespace

void Module::Init(at::Device device, at::ScalarType dtype) {
  Object::Init(device, dtype);
  WarnOfStrays(named_parameters(), "parameter", device);
  WarnOfStrays(named_buffers(), "buffer", device);
}

at::Device Module::device() const {
  const at::Tensor first = FirstParameter(
      *this, [](const at::Tensor& tensor) { return !tensor.is_meta(); });
  return first.defined() ? first.device() : Object::device();
}

at::ScalarType Module::dtype() const {
  const at::Tensor first = FirstParameter(*this, [](const at::Tensor& tensor) {
    return !tensor.is_meta() && tensor.is_floating_point();
  });
  return first.defined() ? first.scalar_type() : Object::dtype();
}

std::shared_ptr<torch::nn::Module> Module::non_module(
    std::string_view name) const {
  const auto found = records().non_modules.find(name);
  return found == records().non_modules.end() ? nullptr : found->second;
}

absl::Status Module::SetOwnOption(std::string_view option,
                                  const std::vector<double>& /*values*/) {
  return absl::NotFoundError(
      absl::StrCat(name(), " has no option \"", option, "\""));
}

std::shared_ptr<internal::ChildSlot> Module::AddSlot(internal::ChildSlot slot) {
  TORCH_CHECK(slot.module != nullptr, "the child ", slot.name, " is null");
  TORCH_CHECK(!records().tap_points.contains(slot.name) &&
                  !records().non_modules.contains(slot.name),
              "the name ", slot.name, " is taken");
  register_module(slot.name, slot.module);
  slot.typed = slot.cast(*slot.module);
  auto shared = std::make_shared<internal::ChildSlot>(std::move(slot));
  records().tap_points[shared->name] = shared->tap_point;
  records().slots[shared->name] = shared;
  return shared;
}

std::shared_ptr<TapPoint> Module::AddTapPoint(const std::string& name) {
  TORCH_CHECK(!records().slots.contains(name), "the name ", name, " is taken");
  std::shared_ptr<TapPoint>& point = records().tap_points[name];
  if (point == nullptr) point = std::make_shared<TapPoint>();
  return point;
}

void Module::HoldNonModule(const std::string& name,
                           std::shared_ptr<torch::nn::Module> module) {
  TORCH_CHECK(module != nullptr, "the non-module ", name, " is null");
  TORCH_CHECK(
      !named_children().contains(name) && !records().non_modules.contains(name),
      "the name ", name, " is taken");
  // A teacher's dropout would add noise, and its batch norms would drift.
  module->eval();
  records().non_modules.emplace(name, std::move(module));
}

}  // namespace sconce
