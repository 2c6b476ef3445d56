// Downloads models into the cache that huggingface_hub keeps, and follows that
// library's variables. Errors are thrown as StatusError.

#ifndef SCONCE_MODULES_PRETRAINED_HUB_H_
#define SCONCE_MODULES_PRETRAINED_HUB_H_

#include <filesystem>
#include <string>

namespace sconce::internal {

class HubModel {
 public:
  // `name` is such as "google-bert/bert-base-uncased". `revision` is a branch,
  // a tag or a commit; it asks the hub for the commit of either of the first
  // two.
  HubModel(std::string name, const std::string& revision);

  const std::string& commit() const { return commit_; }
  // The folder in which the commit's files appear.
  std::filesystem::path folder() const { return root_ / "snapshots" / commit_; }

  // Downloads a file unless the cache has it. It returns false if the model has
  // none of that name, or if it is not in the cache and the hub cannot be
  // asked.
  bool Fetch(const std::string& file);

  bool is_offline() const { return is_offline_; }

 private:
  struct Metadata;

  Metadata Ask(const std::string& revision, const std::string& file) const;
  void Download(const Metadata& metadata, const std::string& file) const;

  std::string name_;
  std::filesystem::path root_;
  std::string commit_;
  bool is_offline_;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_PRETRAINED_HUB_H_
