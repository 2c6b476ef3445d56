#ifndef SCONCE_TRAINER_DATA_TABLE_READ_CELLS_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_CELLS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "sconce/trainer/data/table/read/in_order.h"

namespace sconce::internal {

// Rows of equal width. They grow by blocks, so that nothing is ever copied. The
// blocks beyond their share of memory are kept in a file without a name, which
// goes when the process does. A failure of that file is thrown.
class Cells {
 public:
  Cells() : Cells(0) {}
  explicit Cells(std::size_t width,
                 std::uint64_t most_bytes_in_memory = UINT64_MAX,
                 std::string folder = "");

  std::int64_t rows() const { return rows_; }
  std::size_t width() const { return width_; }
  const std::string& folder() const { return folder_; }
  bool is_on_disk() const { return file_ != nullptr; }

  // With the rows on disk, it suits only one thread that reads them in order,
  // and the result lasts until the next call.
  const float* row(std::int64_t index) const {
    const float* block = blocks_[index >> shift_].get();
    if (block == nullptr) block = Fetch(index >> shift_);
    return block + (index & (block_rows() - 1)) * width_;
  }

  // Passes runs of rows to `visit`, on all cores: the first's number, how many
  // they are, and their cells. What it returns runs alone, in the rows' order.
  absl::Status ForEachRun(
      absl::FunctionRef<SerialPart(std::int64_t, std::int64_t, const float*)>
          visit) const;

  // Copies `count` rows from `first` on. Several threads may call it at once.
  void CopyRows(std::int64_t first, std::int64_t count, float* out) const;

  // Adds whole rows.
  void Append(std::span<const float> cells);

  // Adds a row, and returns it to be filled.
  float* Append() {
    if ((rows_ & (block_rows() - 1)) == 0) AddBlock();
    return blocks_.back().get() + (rows_++ & (block_rows() - 1)) * width_;
  }

 private:
  class File;

  std::int64_t block_rows() const { return std::int64_t{1} << shift_; }
  std::size_t block_size() const { return width_ << shift_; }
  void AddBlock();
  const float* Fetch(std::int64_t block) const;

  std::size_t width_;
  int shift_;
  std::uint64_t most_bytes_in_memory_;
  std::string folder_;
  std::int64_t rows_ = 0;
  // Null for those on disk.
  std::vector<std::unique_ptr<float[]>> blocks_;
  std::shared_ptr<File> file_;
  // The blocks before those in the file.
  std::int64_t kept_blocks_ = 0;
  mutable std::vector<float> fetched_;
  mutable std::int64_t fetched_block_ = -1;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_CELLS_H_
