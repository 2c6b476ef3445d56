#include "sconce/trainer/data/arrays/identities.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <string_view>

#include "sconce/trainer/data/arrays/numbers.h"
#include "sconce/trainer/data/arrays/rows.h"
#include "sconce/trainer/data/hash.h"

namespace sconce::internal {
namespace {

void AppendHashes(const SourcedArray& array, std::int64_t first,
                  std::int64_t count, std::vector<std::uint64_t>& hashes) {
  const std::size_t row_bytes = array.row_bytes();
  std::string bytes(count * row_bytes, '\0');
  array.CopyRows(first, count, bytes.data());
  for (std::int64_t i = 0; i < count; ++i)
    hashes.push_back(
        Hash(std::string_view(bytes).substr(i * row_bytes, row_bytes)));
}

// Calls `visit` with the first row and the size of each small run of rows.
template <typename Visit>
void ForEachRun(const SourcedArray& array, Visit visit) {
  constexpr std::size_t kBytesAtOnce = 1 << 17;
  const auto step = static_cast<std::int64_t>(
      std::max<std::size_t>(kBytesAtOnce / array.row_bytes(), 1));
  for (std::int64_t first = 0; first < array.rows(); first += step)
    visit(first, std::min(step, array.rows() - first));
}

}  // namespace

std::vector<std::uint64_t> HashRows(const SourcedArray& array) {
  std::vector<std::uint64_t> hashes;
  hashes.reserve(array.rows());
  ForEachRun(array, [&](std::int64_t first, std::int64_t count) {
    if (array.holds_floats())
      ReadNumbers(array, at::arange(first, first + count));
    AppendHashes(array, first, count, hashes);
  });
  return hashes;
}

std::vector<std::uint64_t> IdentifyRows(const SourcedArray& array,
                                        const std::string& path,
                                        DataContent& content) {
  content.digest = Mix(content.digest, array.rows());
  if (array.bytes.size() <= kMostBytesHashedAtStart) {
    std::vector<std::uint64_t> keys = HashRows(array);
    content.digest = Hash(keys, content.digest);
    return keys;
  }
  constexpr std::int64_t kProbes = 64;
  AskForPages(array, at::arange(kProbes) * (array.rows() / kProbes), 1);
  std::vector<std::uint64_t> probes;
  for (std::int64_t i = 0; i < kProbes; ++i)
    AppendHashes(array, i * (array.rows() / kProbes), 1, probes);
  content.digest = Hash(probes, content.digest);
  if (std::ranges::count(content.files, path) == 0)
    content.files.push_back(path);
  return PositionKeys(array.rows(), probes.front());
}

void RoundKeys(const SourcedArray& array, std::vector<std::uint64_t>& keys) {
  if (array.bytes.size() > kMostBytesHashedAtStart || array.holds_strings() ||
      array.element_bytes == 1 ||
      (array.holds_floats() && array.element_bytes == sizeof(float))) {
    return;
  }
  ForEachRun(array, [&](std::int64_t first, std::int64_t count) {
    const at::Tensor rows = ReadRows(array, at::arange(first, first + count))
                                .to(at::kFloat)
                                .contiguous();
    for (std::int64_t i = 0; i < count; ++i) {
      const std::span<const float> row(
          rows.const_data_ptr<float>() + i * array.columns(), array.columns());
      if (std::ranges::all_of(row,
                              [](float x) { return std::abs(x) < 0x1p24; })) {
        keys[first + i] = Hash(std::string_view(
            reinterpret_cast<const char*>(row.data()), row.size_bytes()));
      }
    }
  });
}

}  // namespace sconce::internal
