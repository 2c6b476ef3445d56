#include "sconce/modules/tree/stock_options.h"

#include <torch/nn/modules.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"

namespace sconce::internal {
namespace {

namespace nn = torch::nn;

using Values = std::vector<double>;

struct Setters {
  // Each throws for values that it cannot take.
  std::map<std::string, std::function<void(const Values&)>, std::less<>>
      by_name;
  // Puts back the options that the module had when these were listed.
  std::function<void()> undo = [] {};
};

template <std::size_t kDimensions>
torch::ExpandingArray<kDimensions> Sizes(const Values& values, int least) {
  constexpr double kMost = 1 << 30;
  TORCH_CHECK(values.size() == 1 || values.size() == kDimensions,
              "needs one number, or one for each of ", kDimensions,
              " dimensions");
  torch::ExpandingArray<kDimensions> sizes(0);
  for (std::size_t i = 0; i < kDimensions; ++i) {
    const double value = values[i % values.size()];
    TORCH_CHECK(value >= least && value <= kMost && value == std::floor(value),
                "needs whole numbers of at least ", least);
    (*sizes)[i] = static_cast<std::int64_t>(value);
  }
  return sizes;
}

double Fraction(const Values& values) {
  TORCH_CHECK(values.size() == 1 && values[0] >= 0 && values[0] <= 1,
              "needs one number from 0 to 1");
  return values[0];
}

template <typename Impl, std::size_t kDimensions>
void AddWindow(nn::Module& module, Setters& setters) {
  auto* const layer = dynamic_cast<Impl*>(&module);
  if (layer == nullptr) return;
  auto* const options = &layer->options;
  setters.undo = [options, saved = *options] { *options = saved; };
  setters.by_name["stride"] = [=](const Values& values) {
    const auto stride = Sizes<kDimensions>(values, 1);
    if constexpr (requires { options->padding_mode(); }) {
      TORCH_CHECK(
          !std::holds_alternative<torch::enumtype::kSame>(options->padding()) ||
              std::ranges::max(*stride) == 1,
          "must be 1 while the padding is \"same\"");
    }
    options->stride(stride);
  };
  if constexpr (requires { options->padding_mode(); }) {
    // Other padding is worked out once, when the convolution is built.
    if (!std::holds_alternative<torch::enumtype::kZeros>(
            options->padding_mode())) {
      return;
    }
  }
  setters.by_name["padding"] = [=](const Values& values) {
    options->padding(Sizes<kDimensions>(values, 0));
  };
  if constexpr (requires { options->dilation(); }) {
    setters.by_name["dilation"] = [=](const Values& values) {
      options->dilation(Sizes<kDimensions>(values, 1));
    };
  }
  if constexpr (requires { options->transposed(); }) {
    if (!options->transposed()) return;
    setters.by_name["output_padding"] = [=](const Values& values) {
      options->output_padding(Sizes<kDimensions>(values, 0));
    };
  }
}

template <std::size_t kDimensions, typename... Impls>
void AddWindows(nn::Module& module, Setters& setters) {
  (AddWindow<Impls, kDimensions>(module, setters), ...);
}

// Adds the option that `set` sets on the options of any of `Impls`.
template <typename... Impls, typename Set>
void AddOption(nn::Module& module, Setters& setters, const char* name,
               Set set) {
  const auto add = [&](auto* layer) {
    if (layer == nullptr) return;
    setters.undo = [layer, saved = layer->options] { layer->options = saved; };
    setters.by_name[name] = [=](const Values& values) {
      set(layer->options, values);
    };
  };
  (add(dynamic_cast<Impls*>(&module)), ...);
}

void SetScale(nn::UpsampleOptions& options, Values values) {
  for (const double value : values) {
    TORCH_CHECK(value > 0 && std::isfinite(value), "needs numbers above 0");
  }
  const std::size_t dimensions =
      options.scale_factor().has_value()
          ? options.scale_factor().value_or(Values()).size()
          : options.size().value_or(std::vector<std::int64_t>()).size();
  if (values.size() == 1) values = Values(dimensions, values[0]);
  TORCH_CHECK(values.size() == dimensions,
              "needs one number, or one for each of ", dimensions,
              " dimensions");
  options.size(std::nullopt).scale_factor(values);
}

Setters SettersOf(nn::Module& module) {
  Setters setters;
  AddWindows<1, nn::Conv1dImpl, nn::ConvTranspose1dImpl, nn::MaxPool1dImpl,
             nn::AvgPool1dImpl>(module, setters);
  AddWindows<2, nn::Conv2dImpl, nn::ConvTranspose2dImpl, nn::MaxPool2dImpl,
             nn::AvgPool2dImpl>(module, setters);
  AddWindows<3, nn::Conv3dImpl, nn::ConvTranspose3dImpl, nn::MaxPool3dImpl,
             nn::AvgPool3dImpl>(module, setters);
  AddOption<nn::UpsampleImpl>(module, setters, "scale_factor", SetScale);
  AddOption<nn::DropoutImpl, nn::Dropout2dImpl, nn::Dropout3dImpl,
            nn::AlphaDropoutImpl, nn::FeatureAlphaDropoutImpl>(
      module, setters, "p",
      [](auto& options, const Values& values) { options.p(Fraction(values)); });
  AddOption<nn::BatchNorm1dImpl, nn::BatchNorm2dImpl, nn::BatchNorm3dImpl>(
      module, setters, "momentum", [](auto& options, const Values& values) {
        options.momentum(Fraction(values));
      });
  return setters;
}

}  // namespace

absl::Status SetStockOption(nn::Module& module, std::string_view option,
                            const Values& values) {
  const auto setters = SettersOf(module).by_name;
  if (const auto found = setters.find(option); found != setters.end()) {
    return WithContext(CatchAsStatus([&] { found->second(values); }), option);
  }
  const std::string known = absl::StrJoin(
      setters, ", ", [](std::string* out, const auto& s) { *out += s.first; });
  return absl::NotFoundError(
      absl::StrCat(module.name(), " has no option \"", option,
                   "\"; it has: ", known.empty() ? "none" : known));
}

std::function<void()> SaveStockOptions(nn::Module& module) {
  return SettersOf(module).undo;
}

}  // namespace sconce::internal
