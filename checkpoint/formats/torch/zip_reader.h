#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_ZIP_READER_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_ZIP_READER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"

namespace sconce {

// This reads a zip archive through libzip, for one thread at a time.
class ZipReader {
 public:
  struct Entry {
    std::string name;
    std::uint64_t index = 0;
    // The archive's directory claims this size.
    std::uint64_t bytes = 0;
    // A stored entry is not compressed.
    bool stored = false;
  };

  // Reads the directory. `file` must outlive the reader.
  static absl::StatusOr<std::unique_ptr<ZipReader>> Open(
      const ReadableFile& file);
  ~ZipReader();

  const std::vector<Entry>& entries() const { return entries_; }

  // An entry is read by Start, then Read until all its bytes are out, then
  // Finish, which checks its length and CRC.
  absl::Status Start(const Entry& entry);
  absl::Status Read(std::span<char> out);
  absl::Status Finish();

  // Returns the whole entry. Memory grows with what is read, not with its
  // claim.
  absl::StatusOr<std::string> ReadAll(const Entry& entry);
  // Checks the entry, keeping none of it.
  absl::Status Check(const Entry& entry);
  // Returns the offset in the file of the bytes of a stored entry, which may
  // not be empty.
  absl::StatusOr<std::uint64_t> OffsetOf(const Entry& entry);

 private:
  struct State;

  explicit ZipReader(const ReadableFile& file);
  absl::Status ListEntries();
  absl::Status ReadPieces(const Entry& entry, std::string* kept);
  absl::Status EntryError() const;

  std::unique_ptr<State> state_;
  std::vector<Entry> entries_;
  // PyTorch can be told to leave all CRCs zero.
  bool has_crcs_ = false;
};

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_ZIP_READER_H_
