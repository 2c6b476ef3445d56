// Covers .npy, .npz and UTF-8.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "sconce/base/utf8.h"
#include "sconce/checkpoint/formats/tensors/memory_file.h"
#include "sconce/trainer/data/arrays/npy.h"
#include "sconce/trainer/data/arrays/npz.h"
#include "sconce/trainer/data/text/alphabet.h"

namespace sconce::internal {
namespace {

void CopyAll(const absl::StatusOr<Array>& array) {
  if (!array.ok() || array->shape.empty() || array->bytes.empty()) return;
  std::string copy(array->bytes.size(), '\0');
  array->CopyRows(0, array->rows(), copy.data());
}

void Fuzz(std::string_view bytes) {
  CopyAll(ParseNpy(bytes));

  const MemoryFile file{std::string(bytes)};
  if (const auto readers = ListNpz(file, bytes, 1 << 20); readers.ok()) {
    for (const auto& [name, read] : *readers) CopyAll(read());
  }

  if (const absl::StatusOr<Alphabet> alphabet = Alphabet::Of(bytes);
      alphabet.ok()) {
    if (ValidUtf8(bytes) != bytes) std::abort();
    CopyAll(alphabet->Encode(bytes).value());
  }
}

}  // namespace
}  // namespace sconce::internal

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                      std::size_t size) {
  sconce::internal::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
