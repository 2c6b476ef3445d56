#ifndef SCONCE_REGISTRY_FACTORY_TABLE_H_
#define SCONCE_REGISTRY_FACTORY_TABLE_H_

#include <functional>
#include <map>
#include <memory>
#include <typeindex>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "google/protobuf/message.h"

namespace sconce::internal {

// The untyped half of Registry.
class FactoryTable {
 public:
  using Message = google::protobuf::Message;
  using Factory = std::function<absl::StatusOr<std::shared_ptr<void>>(
      const Message& config, const void* context)>;

  // Keyed by C++ type: descriptors must not be built before `main`, when other
  // protos' extensions may still be missing.
  absl::Status Add(std::type_index config_type, Factory factory);

  absl::StatusOr<std::shared_ptr<void>> Create(const Message& slot,
                                               const void* context) const;

 private:
  struct Entry {
    Factory factory;
    bool duplicated = false;
  };

  absl::StatusOr<Factory> Find(
      const Message& slot,
      const google::protobuf::FieldDescriptor& choice) const;

  mutable absl::Mutex mutex_;
  std::map<std::type_index, Entry> entries_;
};

}  // namespace sconce::internal

#endif  // SCONCE_REGISTRY_FACTORY_TABLE_H_
