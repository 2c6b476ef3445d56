#include "sconce/base/testing/faulty_file_system.h"

#include <condition_variable>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;

// A file or a folder, as it is now and as it was when last synced.
struct Node {
  using Entries = std::map<std::string, std::shared_ptr<Node>>;

  bool is_folder = false;
  bool removed = false;
  std::string bytes;
  std::string synced_bytes;
  Entries entries;
  Entries synced_entries;
};

// The part of the disk that has been changed, learnt as it is touched.
class Mirror {
 public:
  // Null if the path does not exist.
  std::shared_ptr<Node> Find(const fs::path& given) {
    const fs::path path = Absolute(given);
    if (path == path.root_path()) return root_;
    const std::shared_ptr<Node> parent = Find(path.parent_path());
    std::error_code ignored;
    if (parent == nullptr || !fs::exists(path, ignored)) return nullptr;
    std::shared_ptr<Node>& node = parent->entries[path.filename()];
    if (node == nullptr) {
      node = std::make_shared<Node>(Node{.is_folder = fs::is_directory(path)});
      parent->synced_entries[path.filename()] = node;
    }
    if (fs::is_regular_file(path) && node->bytes == node->synced_bytes) {
      std::ifstream file(path, std::ios::binary);
      node->bytes.assign(std::istreambuf_iterator<char>(file), {});
      node->synced_bytes = node->bytes;
    }
    return node;
  }

  // Also learns all below the path, so that it can be put back.
  std::shared_ptr<Node> FindTree(const fs::path& path) {
    std::shared_ptr<Node> node = Find(path);
    if (node != nullptr && node->is_folder) {
      for (const auto& entry : fs::directory_iterator(path)) FindTree(entry);
    }
    return node;
  }

  // Records that `path` now holds `node`, or nothing.
  void Link(const fs::path& given, std::shared_ptr<Node> node) {
    const fs::path path = Absolute(given);
    Node::Entries& entries = Find(path.parent_path())->entries;
    if (node == nullptr) {
      entries.erase(path.filename());
    } else {
      entries[path.filename()] = std::move(node);
    }
  }

  absl::Status Remove(const fs::path& path) {
    const std::shared_ptr<Node> node = FindTree(path);
    ABSL_RETURN_IF_ERROR(LocalFileSystem().Remove(path));
    if (node != nullptr) {
      MarkRemoved(*node);
      Link(path, nullptr);
    }
    return absl::OkStatus();
  }

  void CutPower(Survives survives) {
    if (survives != Survives::kEverything) {
      Undo("/", *root_, survives, /*rebuild=*/false);
    }
    *root_ = Node{.is_folder = true};
  }

 private:
  static fs::path Absolute(const fs::path& given) {
    const fs::path path =
        fs::absolute(given.empty() ? "." : given).lexically_normal();
    return path.has_filename() ? path : path.parent_path();
  }

  // A folder's own removal reaches the disk only with its parent's sync.
  static void MarkRemoved(Node& node) {
    node.removed = !node.is_folder;
    for (const auto& [name, child] : node.entries) MarkRemoved(*child);
  }

  static void Undo(const fs::path& path, const Node& node, Survives survives,
                   bool rebuild) {
    if (!node.is_folder) {
      if (node.removed && survives == Survives::kRemovals) return;
      if (rebuild || node.bytes != node.synced_bytes) {
        std::ofstream(path, std::ios::binary) << node.synced_bytes;
      }
      return;
    }
    if (rebuild) fs::create_directory(path);
    const Node::Entries& kept = survives == Survives::kFolderChanges
                                    ? node.entries
                                    : node.synced_entries;
    const auto holds = [](const Node::Entries& entries, const auto& entry) {
      const auto found = entries.find(entry.first);
      return found != entries.end() && found->second == entry.second;
    };
    for (const auto& entry : node.entries) {
      if (!holds(kept, entry)) fs::remove_all(path / entry.first);
    }
    for (const auto& entry : kept) {
      Undo(path / entry.first, *entry.second, survives,
           rebuild || !holds(node.entries, entry));
    }
  }

  std::shared_ptr<Node> root_ = std::make_shared<Node>(Node{.is_folder = true});
};

enum class Space : std::uint8_t { kNotNeeded, kNeeded };

struct Fault {
  // The number of the first operation that it may hit.
  std::int64_t at = 0;
  int error = EIO;
  bool once = false;
  bool spares_what_needs_no_space = false;
  std::optional<Survives> power_cut;
};

}  // namespace

struct FaultyFileSystem::State {
  // Counts an operation, and runs it unless a fault hits it. One that is the
  // first to be hit runs `half` instead.
  template <typename Whole, typename Half = void (*)()>
  auto Run(
      const Path& path, Space space, Whole whole, Half half = [] {})
      -> decltype(whole()) {
    const std::scoped_lock lock(mutex);
    ++operations;
    if (!fault || operations < fault->at || (fault->once && triggered) ||
        (fault->spares_what_needs_no_space && space == Space::kNotNeeded)) {
      return whole();
    }
    if (!std::exchange(triggered, true)) {
      half();
      if (fault->power_cut) mirror.CutPower(*fault->power_cut);
    }
    return absl::ErrnoToStatus(
        fault->error,
        absl::StrCat(path.string(),
                     fault->power_cut ? ": power cut" : ": injected fault"));
  }

  void Set(Fault next) {
    const std::scoped_lock lock(mutex);
    next.at += operations;
    fault = next;
    triggered = false;
  }

  void WaitWhileHeld(const Path& path) {
    std::unique_lock lock(mutex);
    const auto is_free = [&] {
      return !hold || !absl::StrContains(path.string(), *hold);
    };
    if (is_free()) return;
    ++held;
    changed.notify_all();
    changed.wait(lock, is_free);
    --held;
  }

  std::mutex mutex;
  std::condition_variable changed;
  Mirror mirror;
  std::int64_t operations = 0;
  std::optional<Fault> fault;
  bool triggered = false;
  std::optional<std::string> hold;
  int held = 0;
};

class FaultyFileSystem::Reader final : public ReadableFile {
 public:
  Reader(std::shared_ptr<State> state, Path path,
         std::unique_ptr<ReadableFile> file)
      : state_(std::move(state)),
        path_(std::move(path)),
        file_(std::move(file)) {}

  std::uint64_t size() const override { return file_->size(); }

  absl::Status ReadAt(std::uint64_t offset,
                      std::span<char> out) const override {
    return state_->Run(path_, Space::kNotNeeded,
                       [&] { return file_->ReadAt(offset, out); });
  }

 private:
  std::shared_ptr<State> state_;
  Path path_;
  std::unique_ptr<ReadableFile> file_;
};

// Syncs only in the mirror, which spares tests the wait for a disk.
class FaultyFileSystem::Writer final : public WritableFile {
 public:
  Writer(std::shared_ptr<State> state, Path path,
         std::unique_ptr<WritableFile> file, std::shared_ptr<Node> node)
      : state_(std::move(state)),
        path_(std::move(path)),
        file_(std::move(file)),
        node_(std::move(node)) {}

  absl::Status Append(std::string_view bytes) override {
    state_->WaitWhileHeld(path_);
    return state_->Run(
        path_, Space::kNeeded, [&] { return Write(bytes); },
        [&] { Write(bytes.substr(0, bytes.size() / 2)).IgnoreError(); });
  }

  absl::Status Sync() override {
    return state_->Run(path_, Space::kNeeded, [&] {
      node_->synced_bytes = node_->bytes;
      return absl::OkStatus();
    });
  }

  absl::Status Close() override {
    return state_->Run(path_, Space::kNotNeeded,
                       [&] { return file_->Close(); });
  }

 private:
  absl::Status Write(std::string_view bytes) {
    node_->bytes += bytes;
    return file_->Append(bytes);
  }

  std::shared_ptr<State> state_;
  Path path_;
  std::unique_ptr<WritableFile> file_;
  std::shared_ptr<Node> node_;
};

FaultyFileSystem::FaultyFileSystem() : state_(std::make_shared<State>()) {}
FaultyFileSystem::~FaultyFileSystem() = default;

void FaultyFileSystem::FailOnceAt(std::int64_t n, int error) {
  state_->Set({.at = n, .error = error, .once = true});
}

void FaultyFileSystem::FailFrom(std::int64_t n, int error) {
  state_->Set({.at = n, .error = error});
}

void FaultyFileSystem::FillDiskAt(std::int64_t n) {
  state_->Set({.at = n, .error = ENOSPC, .spares_what_needs_no_space = true});
}

void FaultyFileSystem::CutPowerAt(std::int64_t n, Survives survives) {
  state_->Set({.at = n, .power_cut = survives});
}

void FaultyFileSystem::CutPowerNow(Survives survives) {
  CutPowerAt(1, survives);
  KindOf("/").IgnoreError();
}

void FaultyFileSystem::Heal() {
  const std::scoped_lock lock(state_->mutex);
  state_->fault.reset();
}

bool FaultyFileSystem::triggered() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->triggered;
}

std::int64_t FaultyFileSystem::operations() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->operations;
}

void FaultyFileSystem::Hold(std::string part) {
  const std::scoped_lock lock(state_->mutex);
  state_->hold = std::move(part);
}

void FaultyFileSystem::WaitUntilHeld() {
  std::unique_lock lock(state_->mutex);
  state_->changed.wait(lock, [&] { return state_->held > 0; });
}

void FaultyFileSystem::Release() {
  const std::scoped_lock lock(state_->mutex);
  state_->hold.reset();
  state_->changed.notify_all();
}

absl::StatusOr<FileKind> FaultyFileSystem::KindOf(const Path& path) {
  return state_->Run(path, Space::kNotNeeded,
                     [&] { return LocalFileSystem().KindOf(path); });
}

absl::StatusOr<std::vector<std::string>> FaultyFileSystem::List(
    const Path& folder) {
  return state_->Run(folder, Space::kNotNeeded,
                     [&] { return LocalFileSystem().List(folder); });
}

absl::StatusOr<std::unique_ptr<ReadableFile>> FaultyFileSystem::OpenForReading(
    const Path& path) {
  ABSL_ASSIGN_OR_RETURN(auto file, state_->Run(path, Space::kNotNeeded, [&] {
    return LocalFileSystem().OpenForReading(path);
  }));
  return std::make_unique<Reader>(state_, path, std::move(file));
}

absl::StatusOr<std::unique_ptr<WritableFile>> FaultyFileSystem::Create(
    const Path& path) {
  return OpenForWriting(path, /*append=*/false);
}

absl::StatusOr<std::unique_ptr<WritableFile>>
FaultyFileSystem::OpenForAppending(const Path& path) {
  return OpenForWriting(path, /*append=*/true);
}

absl::StatusOr<std::unique_ptr<WritableFile>> FaultyFileSystem::OpenForWriting(
    const Path& path, bool append) {
  const auto open = [&]() -> absl::StatusOr<std::unique_ptr<WritableFile>> {
    std::shared_ptr<Node> node = state_->mirror.Find(path);
    ABSL_ASSIGN_OR_RETURN(auto file,
                          append ? LocalFileSystem().OpenForAppending(path)
                                 : LocalFileSystem().Create(path));
    if (node == nullptr) {
      node = std::make_shared<Node>();
      state_->mirror.Link(path, node);
    }
    // The worst case: emptying a file reaches the disk at once.
    if (!append) node->bytes = node->synced_bytes = "";
    return std::make_unique<Writer>(state_, path, std::move(file), node);
  };
  return state_->Run(path, Space::kNeeded, open);
}

absl::Status FaultyFileSystem::MakeFolder(const Path& path) {
  return state_->Run(path, Space::kNeeded, [&]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(LocalFileSystem().MakeFolder(path));
    state_->mirror.Link(path, std::make_shared<Node>(Node{.is_folder = true}));
    return absl::OkStatus();
  });
}

absl::Status FaultyFileSystem::Rename(const Path& from, const Path& to) {
  return state_->Run(from, Space::kNotNeeded, [&]() -> absl::Status {
    Mirror& mirror = state_->mirror;
    const std::shared_ptr<Node> node = mirror.FindTree(from);
    mirror.FindTree(to);
    ABSL_RETURN_IF_ERROR(LocalFileSystem().Rename(from, to));
    mirror.Link(from, nullptr);
    mirror.Link(to, node);
    return absl::OkStatus();
  });
}

absl::Status FaultyFileSystem::Remove(const Path& path) {
  const auto remove_one_entry = [&] {
    const auto names = LocalFileSystem().List(path);
    if (!names.ok() || names->empty()) return;
    state_->mirror.Remove(path / names->front()).IgnoreError();
  };
  return state_->Run(
      path, Space::kNotNeeded, [&] { return state_->mirror.Remove(path); },
      remove_one_entry);
}

absl::Status FaultyFileSystem::SyncFolder(const Path& folder) {
  return state_->Run(folder, Space::kNotNeeded, [&] {
    const std::shared_ptr<Node> node = state_->mirror.Find(folder);
    if (node == nullptr || !node->is_folder) {
      return LocalFileSystem().SyncFolder(folder);
    }
    node->synced_entries = node->entries;
    return absl::OkStatus();
  });
}

}  // namespace sconce
