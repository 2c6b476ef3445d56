#ifndef SCONCE_CONFIG_DIFF_H_
#define SCONCE_CONFIG_DIFF_H_

#include <string>
#include <vector>

#include "google/protobuf/message.h"

namespace sconce {

struct ConfigChange {
  // It is written as in an override: "trainer.max_epochs",
  // "callbacks[0].patience".
  std::string path;
  // Each is one line of text format, a component's full name, or "unset".
  std::string before;
  std::string after;
  // These fields lead to it, outermost first, with the components' own.
  std::vector<const google::protobuf::FieldDescriptor*> fields;

  friend bool operator==(const ConfigChange& a, const ConfigChange& b) {
    return a.path == b.path && a.before == b.before && a.after == b.after;
  }
};

// Returns what differs between two configs of one type. An unset field that
// declares a default is compared and shown as that default. Each of these is
// one change: a slot's component (at the slot's path), a list of scalars, and a
// list of messages whose length differs.
std::vector<ConfigChange> DiffConfigs(const google::protobuf::Message& before,
                                      const google::protobuf::Message& after);

}  // namespace sconce

#endif  // SCONCE_CONFIG_DIFF_H_
