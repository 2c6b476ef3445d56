#ifndef SCONCE_MODULES_ZOO_SIZES_H_
#define SCONCE_MODULES_ZOO_SIZES_H_

#include <c10/util/Exception.h>

#include <cstdint>

#include "sconce/modules/data_spec.h"

namespace sconce {

// A classifier's number of outputs: `configured`, or the data's if that is 0.
// Throws if they do not fit.
inline std::int64_t ClassCount(std::int64_t configured, const DataSpec& data) {
  TORCH_CHECK(data.target_names.empty(),
              "this model classifies, but the data's targets are quantities; "
              "set data.task=classification, or use mlp");
  if (configured == 0) {
    TORCH_CHECK(data.num_classes > 0,
                "the data names no classes, so num_classes must be set");
    return data.num_classes;
  }
  TORCH_CHECK(configured >= data.num_classes, "num_classes is ", configured,
              ", but the data has ", data.num_classes, " classes");
  return configured;
}

}  // namespace sconce

#endif  // SCONCE_MODULES_ZOO_SIZES_H_
