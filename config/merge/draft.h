// A draft holds what is known of a config during a merge, beside its values.

#ifndef SCONCE_CONFIG_MERGE_DRAFT_H_
#define SCONCE_CONFIG_MERGE_DRAFT_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "sconce/config/merge/lookup.h"
#include "sconce/config/parse/syntax.h"
#include "sconce/config/schema/field_path.h"
#include "sconce/config/schema/schema.h"
#include "sconce/config/schema/value.h"
#include "sconce/config/schema/violation.h"

namespace sconce {

// A place is a field of the config, or one item of it.
struct Place {
  static Place Of(Message& parent, const FieldDescriptor& field,
                  const FieldPath& parent_path) {
    return {
        .parent = &parent, .field = &field, .path = parent_path.Field(field)};
  }
  Place Item(int item) const {
    return {.parent = parent,
            .field = field,
            .index = item,
            .path = path.Item(item)};
  }
  bool IsWholeList() const {
    return field->is_repeated() && index == kWholeField;
  }

  Message* parent = nullptr;
  const FieldDescriptor* field = nullptr;
  int index = kWholeField;
  FieldPath path;
};

// An origin says where a value was written. The source outlives the draft.
struct Origin {
  // Returns the error "FILE:LINE: PATH: CAUSE".
  absl::Status Error(const FieldPath& path, std::string_view cause) const;

  const Source* source = nullptr;
  int line = 0;
};

// A link is a place that will get another's value once everything is merged.
struct Link {
  // An edit changes part of the value, and waits until the value is there.
  struct Edit {
    std::vector<PathStep> steps;
    Node value;
    const Source* source = nullptr;
  };

  Place place;
  std::string target;
  Origin origin;
  std::vector<Edit> edits;
};

class Draft {
 public:
  void SetOrigin(const FieldPath& path, Origin origin);
  void AddLink(Link link);

  // Drops the origins and links at and inside the path with this key. Call it
  // whenever a value is replaced, since links point into the value.
  void Forget(const std::string& key);

  // Each gives null if there is none.
  Link* LinkAt(const FieldPath& path);
  Link* FirstLinkWithin(const FieldPath& path);

  // Returns its error, at the origin of the culprit or of the nearest place
  // around that.
  absl::Status Blame(const Violation& violation) const;

 private:
  // The keys of both are FieldPath::key.
  std::map<std::string, Origin, std::less<>> origins_;
  std::map<std::string, Link> links_;
};

}  // namespace sconce

#endif  // SCONCE_CONFIG_MERGE_DRAFT_H_
