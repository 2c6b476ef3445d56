#ifndef SCONCE_CHECKPOINT_FORMATS_SHARD_INDEX_H_
#define SCONCE_CHECKPOINT_FORMATS_SHARD_INDEX_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sconce/checkpoint/formats/tensors/catalog.h"

namespace sconce {

// Joins the shards that an index's "weight_map" lists, in the index's order of
// names. `open` gets each shard's path, which stays inside the index's folder.
// Refuses an index and shards that disagree.
absl::StatusOr<Catalog> CatalogShards(
    std::string_view index_json,
    absl::FunctionRef<absl::StatusOr<Catalog>(const std::string& shard)> open);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_SHARD_INDEX_H_
