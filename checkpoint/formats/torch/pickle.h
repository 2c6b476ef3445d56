// ReadPickle reads Python's pickle format as data. Nothing is imported or
// called: a call becomes a value that records what would have been called.

#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"

namespace sconce {

// Values may be shared, form cycles and be nested to any depth.
struct PickleValue {
  enum class Kind : std::uint8_t {
    // Nothing here needs these: floats, bytes, huge integers and huge strings.
    kOpaque,
    kNone,
    kBoolean,       // `integer`
    kInteger,       // `integer`
    kString,        // `text`
    kGlobal,        // `text`, such as "torch.FloatStorage"
    kList,          // `items`. Tuples and sets too.
    kDict,          // `items`, and an OrderedDict's attributes in `state`
    kObject,        // `callable`, `arguments`, `state`, and `items` if any
    kPersistentId,  // `arguments`
  };

  // Returns the value under a string key, or null.
  const PickleValue* Find(std::string_view key) const;

  Kind kind = Kind::kOpaque;
  // It is set if `items` holds keys and values in turn.
  bool has_keys = false;
  std::int64_t integer = 0;
  std::string text;
  std::vector<const PickleValue*> items;
  const PickleValue* callable = nullptr;
  const PickleValue* arguments = nullptr;
  const PickleValue* state = nullptr;
};

struct Pickle {
  const PickleValue* root = nullptr;
  // These are the file's offsets of its first byte, and of the one after it
  // ends.
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  // Owns all values, so that freeing them needs no recursion.
  std::unique_ptr<std::deque<PickleValue>> values;
};

inline constexpr std::size_t kMostPickleValues = 4'000'000;
// Longer strings are data, such as a NumPy array's, and never names.
inline constexpr std::size_t kMostPickleStringBytes = 65'536;

// Reads the pickle that starts at `offset`.
absl::StatusOr<Pickle> ReadPickle(const ReadableFile& file,
                                  std::uint64_t offset = 0);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_H_
