#include "sconce/trainer/data/files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <mutex>
#include <string>

#include "absl/cleanup/cleanup.h"

namespace sconce::internal {

// What the handler of SIGBUS knows of a file. These are reused and never freed,
// so that it can walk their list without a lock.
struct Mapping {
  // Null while it is unused. It is set last.
  std::atomic<const char*> start = nullptr;
  std::atomic<std::size_t> size = 0;
  std::atomic<bool> faulted = false;
  // The last byte near the end that is not 0. A file that shrinks within its
  // last page causes no fault, but this byte turns to 0.
  const volatile char* sentinel = nullptr;
  char sentinel_value = 0;
  std::string path;
  Mapping* next = nullptr;
};

namespace {

constinit std::atomic<Mapping*> mappings = nullptr;
constinit std::mutex claiming;
struct sigaction former_action;

Mapping* FindMapping(const void* address) {
  for (Mapping* one = mappings; one != nullptr; one = one->next) {
    const char* const start = one->start;
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) -
                                  reinterpret_cast<std::uintptr_t>(start);
    // Another file may have taken it between the two reads.
    if (start != nullptr && offset < one->size && one->start == start)
      return one;
  }
  return nullptr;
}

// Puts zeros in the file's place, so that the read goes on to its check.
void OnBusError(int number, siginfo_t* fault, void* /*context*/) {
  const bool was_sent = fault->si_code <= 0;
  if (Mapping* const mapping =
          was_sent ? nullptr : FindMapping(fault->si_addr)) {
    mapping->faulted = true;
    if (mmap(const_cast<char*>(mapping->start.load()), mapping->size, PROT_READ,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
      return;
    }
  }
  // A fault comes again by itself, for whoever handled it before.
  sigaction(number, &former_action, nullptr);
  if (was_sent) raise(number);
}

Mapping* Register(std::string_view bytes, const std::filesystem::path& path) {
  const std::scoped_lock lock(claiming);
  if (mappings == nullptr) {
    struct sigaction action = {};
    action.sa_sigaction = OnBusError;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &former_action);
  }
  Mapping* mapping = mappings;
  while (mapping != nullptr && mapping->start != nullptr)
    mapping = mapping->next;
  if (mapping == nullptr) {
    mapping = new Mapping{.next = mappings};
    mappings = mapping;
  }
  mapping->path = path;
  mapping->faulted = false;
  mapping->size = bytes.size();
  mapping->start = bytes.data();
  return mapping;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const MappedFile>> MappedFile::Open(
    const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, path.string());
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  struct stat facts = {};
  if (fstat(descriptor, &facts) != 0) {
    return absl::ErrnoToStatus(errno, path.string());
  }
  if (!S_ISREG(facts.st_mode)) {
    return absl::InvalidArgumentError(
        path.string() + (S_ISDIR(facts.st_mode) ? ": is a folder, not a file"
                                                : ": is not a regular file"));
  }
  std::string_view bytes;
  if (facts.st_size > 0) {
    const void* const start =
        mmap(nullptr, facts.st_size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (start == MAP_FAILED) return absl::ErrnoToStatus(errno, path.string());
    bytes = std::string_view(static_cast<const char*>(start), facts.st_size);
  }
  return std::shared_ptr<const MappedFile>(new MappedFile(bytes, path));
}

MappedFile::MappedFile(std::string_view bytes,
                       const std::filesystem::path& path)
    : bytes_(bytes) {
  if (bytes.empty()) return;
  mapping_ = Register(bytes, path);
  const auto page = static_cast<std::size_t>(getpagesize());
  std::size_t last = bytes.size() - 1;
  while (last % page != 0 && bytes[last] == 0) --last;
  mapping_->sentinel = &bytes[last];
  mapping_->sentinel_value = bytes[last];
}

MappedFile::~MappedFile() {
  if (mapping_ == nullptr) return;
  mapping_->start = nullptr;
  munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

absl::Status MappedFile::ReadAt(std::uint64_t offset,
                                std::span<char> out) const {
  if (offset > size() || out.size() > size() - offset) {
    return absl::DataLossError("is truncated");
  }
  bytes_.copy(out.data(), out.size(), offset);
  return CheckMappedBytes(bytes_);
}

absl::Status CheckMappedBytes(std::string_view bytes) {
  const Mapping* const mapping = FindMapping(bytes.data());
  // Reading the sentinel may itself fault, so it comes first.
  if (mapping == nullptr ||
      (*mapping->sentinel == mapping->sentinel_value && !mapping->faulted)) {
    return absl::OkStatus();
  }
  return absl::DataLossError(
      mapping->path +
      ": was shortened or rewritten while in use, or its disk failed");
}

}  // namespace sconce::internal
