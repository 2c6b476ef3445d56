#include "sconce/modules/zoo/sizes.h"

#include <algorithm>
#include <string>

#include "sconce/base/logging.h"
#include "sconce/modules/tree/skip_weights.h"

namespace sconce {
namespace {

// A model that is built again, to be filled from a run, has been warned of.
bool IsFirstBuild() { return !internal::SkipWeights::active(); }

}  // namespace

std::int64_t ClassCount(std::int64_t configured, const DataSpec& data,
                        HeadScope scope) {
  TORCH_CHECK(data.target_names.empty(),
              "this model classifies, but the data's targets are quantities; "
              "set data.task, or use mlp");
  if (scope == HeadScope::kSample) {
    TORCH_CHECK(data.target_shape.empty(),
                "this model gives one class for a sample, but the data has one "
                "for each of ",
                at::IntArrayRef(data.target_shape),
                " places; use unet, or bert with head: TOKEN_CLASSIFICATION");
  } else {
    TORCH_CHECK(!data.multi_label,
                "this model gives a class for each pixel or token, but the "
                "data is multi-label");
  }
  if (configured == 0) {
    TORCH_CHECK(data.num_classes > 0,
                "the data names no classes, so num_classes must be set");
    return data.num_classes;
  }
  TORCH_CHECK(configured == data.num_classes ||
                  (configured > data.num_classes && !data.multi_label),
              "num_classes is ", configured, ", but the data has ",
              data.num_classes, " classes");
  LOG_IF(WARNING, IsFirstBuild() && configured > data.num_classes &&
                      data.num_classes > 0)
      << "model.num_classes is " << configured << ", but the data has only "
      << data.num_classes
      << " classes, so the others are never learnt; unset it to take the "
         "data's";
  return configured;
}

std::int64_t OutputCount(std::int64_t configured, const DataSpec& data) {
  if (data.target_names.empty()) return ClassCount(configured, data);
  TORCH_CHECK(configured == 0,
              "num_classes is set, but the data's targets are not classes");
  return std::ssize(data.target_names);
}

void ExpectNumbers(const DataSpec& data) {
  TORCH_CHECK(
      !data.has_labelled_tokens(),
      "this model reads amounts, but the data holds token ids; use lstm "
      "or bert, or set data.tokens=false");
}

void WarnOfUnreadInputs(const DataSpec& data,
                        std::initializer_list<std::string_view> read) {
  for (const std::string& name : data.extra_inputs) {
    LOG_IF(WARNING,
           IsFirstBuild() && std::ranges::find(read, name) == read.end())
        << "The data gives \"" << name << "\", which this model does not read";
  }
}

}  // namespace sconce
