#ifndef SCONCE_MODULES_PRETRAINED_MODEL_SOURCE_H_
#define SCONCE_MODULES_PRETRAINED_MODEL_SOURCE_H_

#include <filesystem>
#include <string>

#include "sconce/modules/module.pb.h"

namespace sconce::internal {

// It is registered for a model's config that names published files, so that the
// trainer can ask about them without linking what fetches them. Its methods may
// throw.
class ModelSource {
 public:
  virtual ~ModelSource() = default;

  // Fills in the fields of `slot` that are marked as `resolved`, unless they
  // fit the others already.
  virtual void Resolve(ModelConfig& slot) = 0;
  // They are what Transformers would load it by. A folder has no commit.
  virtual std::string name() const = 0;
  virtual std::string commit() const = 0;
  // Returns the folder with the model's config.json, and its tokenizer or
  // preprocessing.
  virtual std::filesystem::path Folder() = 0;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_PRETRAINED_MODEL_SOURCE_H_
