#include "sconce/trainer/data/table/read/cells.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <span>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace sconce::internal {

class Cells::File {
 public:
  explicit File(std::string folder) : folder_(std::move(folder)) {
    std::string path = folder_ + "/sconce_table_XXXXXX";
    descriptor_ = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor_ < 0) Fail(errno);
    unlink(path.c_str());
  }
  ~File() { close(descriptor_); }

  File(const File&) = delete;
  File& operator=(const File&) = delete;

  void Write(std::span<const float> cells, std::int64_t first) {
    Transfer(pwrite, std::as_bytes(cells), first);
  }
  void Read(std::span<float> cells, std::int64_t first) const {
    Transfer(pread, std::as_writable_bytes(cells), first);
  }

 private:
  template <typename Call, typename Bytes>
  void Transfer(Call call, Bytes bytes, std::int64_t first) const {
    for (std::int64_t at = first * std::int64_t{sizeof(float)};
         !bytes.empty();) {
      const ssize_t count = call(descriptor_, bytes.data(), bytes.size(), at);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) Fail(count < 0 ? errno : EIO);
      at += count;
      bytes = bytes.subspan(count);
    }
  }

  [[noreturn]] void Fail(int code) const {
    throw std::runtime_error(absl::StrCat(
        "cannot keep the table's cells in ", folder_, ": ",
        std::generic_category().message(code),
        "; set data.cache_dir to a folder with room for 4 bytes a cell"));
  }

  std::string folder_;
  int descriptor_;
};

Cells::Cells(std::size_t width, std::uint64_t most_bytes_in_memory,
             std::string folder)
    : width_(width),
      shift_(std::max<int>(18 - std::bit_width(width), 0)),
      most_bytes_in_memory_(most_bytes_in_memory),
      folder_(std::move(folder)) {}

void Cells::AddBlock() {
  if (file_ != nullptr) {
    // The last block stays in memory while it fills.
    file_->Write({blocks_.back().get(), block_size()},
                 (blocks_.size() - 1 - kept_blocks_) * block_size());
    blocks_.push_back(std::exchange(blocks_.back(), nullptr));
    return;
  }
  if ((blocks_.size() + 1) * block_size() * sizeof(float) >
      most_bytes_in_memory_) {
    file_ = std::make_shared<File>(folder_);
    kept_blocks_ = std::ssize(blocks_);
  }
  blocks_.push_back(std::make_unique_for_overwrite<float[]>(block_size()));
}

void Cells::Append(std::span<const float> cells) {
  while (!cells.empty()) {
    const std::size_t room = (block_rows() - rows_ % block_rows()) * width_;
    const std::size_t taken = std::min(room, cells.size());
    std::copy_n(cells.data(), taken, Append());
    rows_ += static_cast<std::int64_t>(taken / width_) - 1;
    cells = cells.subspan(taken);
  }
}

const float* Cells::Fetch(std::int64_t block) const {
  if (block != fetched_block_) {
    fetched_.resize(block_size());
    fetched_block_ = -1;
    file_->Read(fetched_, (block - kept_blocks_) * block_size());
    fetched_block_ = block;
  }
  return fetched_.data();
}

void Cells::CopyRows(std::int64_t first, std::int64_t count, float* out) const {
  while (count > 0) {
    const std::int64_t taken =
        std::min(count, block_rows() - first % block_rows());
    if (blocks_[first >> shift_] == nullptr) {
      file_->Read({out, taken * width_},
                  first * width_ - kept_blocks_ * block_size());
    } else {
      std::copy_n(row(first), taken * width_, out);
    }
    out += taken * width_;
    first += taken;
    count -= taken;
  }
}

absl::Status Cells::ForEachRun(
    absl::FunctionRef<SerialPart(std::int64_t, std::int64_t, const float*)>
        visit) const {
  std::int64_t next = 0;
  return RunInOrder([&]() -> absl::StatusOr<ParallelPart> {
    const std::int64_t first = next;
    const std::int64_t count = std::min(block_rows(), rows_ - first);
    if (count == 0) return ParallelPart();
    next += count;
    return ParallelPart([&, first, count] {
      if (blocks_[first >> shift_] != nullptr)
        return visit(first, count, row(first));
      const auto cells = std::make_unique_for_overwrite<float[]>(block_size());
      CopyRows(first, count, cells.get());
      return visit(first, count, cells.get());
    });
  });
}

}  // namespace sconce::internal
