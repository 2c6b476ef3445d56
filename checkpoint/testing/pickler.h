// Makes `torch.save` files for tests. It spells out the instructions' bytes, so
// that it shares no mistake with the reader or the writer.

#ifndef SCONCE_CHECKPOINT_TESTING_PICKLER_H_
#define SCONCE_CHECKPOINT_TESTING_PICKLER_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sconce {

// Chooses instructions as Python does for a protocol. Each result pushes one
// value; `items` and `arguments` are such results, one after another.
class TestPickler {
 public:
  using Sizes = std::initializer_list<std::int64_t>;
  using Entries = std::vector<std::pair<std::string, std::string>>;

  // The bytes of the storage whose key is its index.
  struct Record {
    std::string bytes;
    int element_size = 4;
  };

  TestPickler(int protocol, bool is_legacy)
      : protocol_(protocol), is_legacy_(is_legacy) {}

  static std::string Int(std::int64_t value);
  static std::string Tuple(std::string_view items);
  static std::string List(std::string_view items);
  std::string Text(std::string_view text) const;
  std::string Global(std::string_view module, std::string_view name) const;
  std::string Call(std::string_view module, std::string_view name,
                   std::string_view arguments) const;
  std::string Dict(const Entries& entries) const;
  std::string OrderedDict(const Entries& entries) const;
  // An instance of `module.name` with these attributes.
  std::string Object(std::string_view module, std::string_view name,
                     const Entries& attributes) const;

  std::string Storage(int key, std::int64_t count,
                      std::string_view type = "FloatStorage",
                      std::string_view device = "cpu") const;
  std::string Tensor(std::string_view storage, std::int64_t offset, Sizes shape,
                     Sizes strides) const;

  // A whole pickle.
  std::string Pickle(std::string_view value) const;
  // A whole file, in the zip or the legacy format.
  std::string File(std::string_view value,
                   const std::vector<Record>& records) const;

  // An archive of names and contents.
  static std::string Zip(const Entries& entries);

 private:
  std::string SetItems(const Entries& entries) const;

  int protocol_;
  bool is_legacy_;
};

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_TESTING_PICKLER_H_
