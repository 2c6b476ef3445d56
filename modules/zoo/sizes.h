#ifndef SCONCE_MODULES_ZOO_SIZES_H_
#define SCONCE_MODULES_ZOO_SIZES_H_

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "sconce/modules/data_spec.h"
#include "sconce/modules/loss/criterion.h"

namespace sconce {

// What a model gives one result for.
enum class HeadScope : std::uint8_t { kSample, kPosition };

// Returns a classifier's number of outputs: `configured`, or the data's if that
// is 0. Throws if they do not fit.
std::int64_t ClassCount(std::int64_t configured, const DataSpec& data,
                        HeadScope scope = HeadScope::kSample);

// The same, or the number of targets if they are quantities.
std::int64_t OutputCount(std::int64_t configured, const DataSpec& data);

// Throws for labelled token ids, which the model would take for amounts.
void ExpectNumbers(const DataSpec& data);

// Warns of each of the data's extra inputs that is not among `read`.
void WarnOfUnreadInputs(const DataSpec& data,
                        std::initializer_list<std::string_view> read = {});

// Makes `model` regress if the targets are quantities, and warns as above.
template <typename ModelWithCriterion>
void FitToData(ModelWithCriterion& model, const DataSpec& data,
               std::initializer_list<std::string_view> read = {}) {
  if (!data.target_names.empty()) model.criterion().ScaleTargets(model, data);
  WarnOfUnreadInputs(data, read);
}

}  // namespace sconce

#endif  // SCONCE_MODULES_ZOO_SIZES_H_
