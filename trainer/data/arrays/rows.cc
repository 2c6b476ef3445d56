#include "sconce/trainer/data/arrays/rows.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstdint>
#include <vector>

namespace sconce::internal {
namespace {

// Booleans stay bytes, since a file's may be neither 0 nor 1.
at::ScalarType TypeOf(const Array& array) {
  const int power = std::countr_zero(array.element_bytes);
  switch (array.kind) {
    case ElementKind::kBool:
    case ElementKind::kUnsigned:
      return std::array{at::kByte, at::kUInt16, at::kUInt32, at::kUInt64}.at(
          power);
    case ElementKind::kSigned:
      return std::array{at::kChar, at::kShort, at::kInt, at::kLong}.at(power);
    case ElementKind::kFloat:
      return std::array{at::kHalf, at::kFloat, at::kDouble}.at(power - 1);
    case ElementKind::kBFloat:
      return at::kBFloat16;
    default:
      TORCH_CHECK(false, "a tensor cannot hold strings");
  }
}

}  // namespace

void AskForPages(const Array& array, const at::Tensor& starts,
                 std::int64_t count) {
  // A smaller array is soon in memory as a whole.
  constexpr std::size_t kLeastBytes = 64 << 20;
  if (array.bytes.size() < kLeastBytes || array.fortran_order) return;
  static const std::uintptr_t kPage = sysconf(_SC_PAGESIZE);
  const auto firsts = starts.accessor<const std::int64_t, 1>();
  for (std::int64_t i = 0; i < firsts.size(0); ++i) {
    const char* const begin = &array.bytes[firsts[i] * array.row_bytes()];
    std::size_t size = count * array.row_bytes();
    for (; i + 1 < firsts.size(0) && firsts[i + 1] == firsts[i] + count; ++i)
      size += count * array.row_bytes();
    const std::size_t lead = reinterpret_cast<std::uintptr_t>(begin) % kPage;
    madvise(const_cast<char*>(begin - lead), lead + size, MADV_WILLNEED);
  }
}

at::Tensor ReadRuns(const Array& array, const at::Tensor& starts,
                    std::int64_t count) {
  const auto firsts = starts.accessor<const std::int64_t, 1>();
  std::vector<std::int64_t> shape = array.shape;
  shape.front() = count;
  shape.insert(shape.begin(), firsts.size(0));
  const at::Tensor runs = at::empty(shape, TypeOf(array));
  char* const out = static_cast<char*>(runs.mutable_data_ptr());
  for (std::int64_t i = 0; i < firsts.size(0); ++i) {
    TORCH_CHECK(firsts[i] >= 0 && firsts[i] <= array.rows() - count,
                "there is no row ", firsts[i], " among ", array.rows());
  }
  AskForPages(array, starts, count);
  for (std::int64_t i = 0; i < firsts.size(0); ++i) {
    array.CopyRows(firsts[i], count, out + i * count * array.row_bytes());
  }
  return array.kind == ElementKind::kBool ? runs.ne(0) : runs;
}

}  // namespace sconce::internal
