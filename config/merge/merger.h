#ifndef SCONCE_CONFIG_MERGE_MERGER_H_
#define SCONCE_CONFIG_MERGE_MERGER_H_

#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/config/merge/draft.h"
#include "sconce/config/merge/lookup.h"
#include "sconce/config/parse/syntax.h"
#include "sconce/config/schema/field_path.h"
#include "sconce/config/schema/schema.h"

namespace sconce {

// Merges what one source says into a config, and notes origins and links in the
// config's draft. After an error the config is fit only to be thrown away.
class Merger {
 public:
  Merger(Draft& draft, const Source& source) : draft_(draft), source_(source) {}

  // Merges the fields of a message node into `message`, which lies at `path`.
  absl::Status MergeFields(Message& message, const FieldPath& path,
                           const Node& fields);

  // Gives `value` to what one or more `steps` name inside `message`.
  absl::Status SetInside(Message& message, const FieldPath& path,
                         std::span<const PathStep> steps, const Node& value);

  // Gives `value` to `place`, or to what `steps` name inside it.
  absl::Status Set(const Place& place, std::span<const PathStep> steps,
                   const Node& value);

  // Empties `place` for a new value, in place of its oneof's other members or
  // its slot's other component.
  void Replace(const Place& place, int line);

 private:
  absl::Status Descend(const Place& place, std::span<const PathStep> steps,
                       const Node& value);
  absl::Status SetScalarAt(const Place& place, const Node& value);
  absl::Status SetMessage(const Place& place, const Node& value);
  absl::Status SetByShorthand(const Place& place, const Node& value);
  absl::Status AppendItems(const Place& list, const Node& items);
  absl::Status MergeMap(const Place& map, const Node& entries);
  absl::Status MergeMapEntry(const Place& map, const Node& entry);
  absl::StatusOr<Place> MapValue(const Place& map, const Node& key);
  absl::Status Unset(const Place& place, int line);

  // Displaces the rivals of `place`, and makes this source its origin.
  void Claim(const Place& place, int line);
  // Claims a message's place, and returns the message.
  Message& Open(const Place& place, int line);
  // If `place` is linked, keeps the change for later and returns true.
  bool Defer(const Place& place, std::span<const PathStep> steps,
             const Node& value);

  absl::Status Error(int line, const FieldPath& path,
                     std::string_view cause) const {
    return Origin{&source_, line}.Error(path, cause);
  }

  Draft& draft_;
  const Source& source_;
};

}  // namespace sconce

#endif  // SCONCE_CONFIG_MERGE_MERGER_H_
