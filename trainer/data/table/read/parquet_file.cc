#include "sconce/trainer/data/table/read/parquet_file.h"

#include <dlfcn.h>
#include <parquet/parquet_version.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <exception>
#include <new>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/utf8.h"
#include "sconce/trainer/data/table/read/parquet_plugin.h"
#include "sconce/trainer/data/table/read/place.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce {

// The shared object that parquet_plugin.cc is built into.
std::string_view EmbeddedParquetPlugin();

namespace internal {
namespace {

// tools/package looks for this name in a program, to pack the library with it.
constexpr char kLibrary[] = "libparquet.so." PARQUET_SO_VERSION;
constexpr std::int64_t kMostWorkingBytes = std::int64_t{2} << 30;

using Opener = decltype(&SconceOpenParquet);

absl::Status LoadingError() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps one for each thread.
  const std::string cause = dlerror();
  return absl::FailedPreconditionError(
      absl::StrCat("Parquet needs Arrow ", PARQUET_VERSION_MAJOR,
                   "'s libparquet, which cannot be loaded: ", cause));
}

// The plugin is inside the program, so that a program stays one file.
absl::StatusOr<Opener> LoadPlugin() {
  // Loaded from here, Arrow is found on the program's own search path.
  if (dlopen(kLibrary, RTLD_LAZY) == nullptr) return LoadingError();
  constexpr unsigned kCloseOnExec = 1;
  // It stays open, since the loader knows the plugin by this number.
  const int file = syscall(SYS_memfd_create, "sconce_parquet", kCloseOnExec);
  const std::string_view plugin = EmbeddedParquetPlugin();
  if (file < 0 ||
      write(file, plugin.data(), plugin.size()) != std::ssize(plugin)) {
    return absl::ErrnoToStatus(errno, "cannot load the Parquet reader");
  }
  void* const handle =
      dlopen(absl::StrCat("/proc/self/fd/", file).c_str(), RTLD_LAZY);
  void* const opener = handle ? dlsym(handle, "SconceOpenParquet") : nullptr;
  if (opener == nullptr) return LoadingError();
  return reinterpret_cast<Opener>(opener);
}

// Calls the plugin, and turns what it throws into an error.
template <typename Call>
absl::Status Guarded(std::string_view context, Call call) {
  try {
    call();
    return absl::OkStatus();
  } catch (const std::bad_alloc&) {
    return absl::InvalidArgumentError(
        "needs more memory to unpack than there is, or than the limit of 2 "
        "GiB; "
        "save it with smaller pages");
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(
        absl::StrCat(context, ": ", Tidy(ValidUtf8(error.what()))));
  }
}

constexpr std::string_view kDamaged = "is damaged, or not a Parquet file";

struct Selection {
  struct Column {
    std::string name;
    std::size_t position = 0;
    bool takes_comma = false;
    bool is_nested = false;
  };

  std::vector<Column> columns;
  std::size_t width = 0;
  bool is_verbatim = false;
};

class ParquetChunk : public RowChunk {
 public:
  ParquetChunk(std::unique_ptr<ParquetBatch> batch,
               std::shared_ptr<const Selection> selection,
               std::int64_t rows_before)
      : batch_(std::move(batch)),
        selection_(std::move(selection)),
        row_{.line = rows_before} {}

  absl::StatusOr<const Record*> Next() override {
    if (next_ == batch_->rows()) return nullptr;
    if (next_ == 0) ABSL_RETURN_IF_ERROR(Spell());
    ++row_.line;
    respelt_.clear();
    for (std::size_t i = 0; i < texts_.size(); ++i) {
      const Selection::Column& column = selection_->columns[i];
      std::string_view cell = texts_[i][next_];
      if (!selection_->is_verbatim) cell = absl::StripAsciiWhitespace(cell);
      if (cell.size() > kMostCellBytes) {
        return absl::InvalidArgumentError(absl::StrCat(
            "row ", row_.line, ": a cell is longer than the limit of 1 MiB"));
      }
      if (column.takes_comma) {
        std::ranges::replace(respelt_.emplace_back(cell), '.', ',');
        cell = respelt_.back();
      }
      row_.cells[column.position] = cell;
    }
    ++next_;
    return &row_;
  }

 private:
  absl::Status Spell() {
    row_.cells.resize(selection_->width);
    for (const Selection::Column& column : selection_->columns) {
      if (column.is_nested) row_.nested.push_back(column.position);
      ABSL_RETURN_IF_ERROR(Guarded(
          absl::StrCat("column ", Quoted(column.name),
                       " is not numbers, dates or text; add it to data.drop"),
          [&] { texts_.push_back(batch_->Spell(texts_.size())); }));
    }
    return absl::OkStatus();
  }

  std::unique_ptr<ParquetBatch> batch_;
  std::shared_ptr<const Selection> selection_;
  std::vector<std::vector<std::string_view>> texts_;
  std::deque<std::string> respelt_;
  std::int64_t next_ = 0;
  Record row_;
};

class ParquetFile : public TableFile {
 public:
  ParquetFile(std::unique_ptr<ParquetReader> reader,
              const TableRequest& request, std::uint64_t most_unpacked)
      : reader_(std::move(reader)),
        has_decimal_comma_(request.decimal == kDecimalComma),
        is_verbatim_(request.is_verbatim),
        batch_cells_(request.chunk_bytes / 8),
        most_unpacked_(most_unpacked),
        layout_{.width = reader_->columns().size()} {
    for (const ParquetColumn& column : reader_->columns()) {
      // That is how pandas saves an index without a name.
      const bool is_index = column.name.starts_with("__index_level_");
      layout_.names.push_back(is_index ? "" : Tidy(ValidUtf8(column.name)));
    }
  }

  const Layout& layout() const override { return layout_; }

  absl::StatusOr<std::unique_ptr<RowChunk>> Next(
      const std::vector<bool>& wanted) override {
    if (selection_ == nullptr) ABSL_RETURN_IF_ERROR(Select(wanted));
    std::unique_ptr<ParquetBatch> batch;
    ABSL_RETURN_IF_ERROR(Guarded(kDamaged, [&] { batch = reader_->Next(); }));
    const std::int64_t before = rows_;
    if (batch != nullptr) rows_ += batch->rows();
    if (batch == nullptr ? rows_ != reader_->rows() : rows_ > reader_->rows()) {
      return absl::DataLossError(
          absl::StrCat("is damaged: it does not have the ", reader_->rows(),
                       " rows that it claims"));
    }
    if (batch == nullptr) return nullptr;
    return std::make_unique<ParquetChunk>(std::move(batch), selection_, before);
  }

 private:
  absl::Status Select(const std::vector<bool>& wanted) {
    Selection selection = {.width = layout_.width, .is_verbatim = is_verbatim_};
    std::vector<int> positions;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i]) continue;
      const ParquetColumn& column = reader_->columns()[i];
      if (column.is_nested && !is_verbatim_) {
        return absl::InvalidArgumentError(
            absl::StrCat("column ", Quoted(layout_.names[i]),
                         " holds lists or objects; give each value a column, "
                         "or add it to data.drop"));
      }
      positions.push_back(i);
      selection.columns.push_back({layout_.names[i], i,
                                   has_decimal_comma_ && column.has_fractions,
                                   column.is_nested});
    }
    const std::size_t count = std::max<std::size_t>(positions.size(), 1);
    if (std::cmp_greater(reader_->rows(), most_unpacked_ / 4 / count))
      return UnpacksToMoreThan(most_unpacked_);
    selection_ = std::make_shared<Selection>(std::move(selection));
    return Guarded(kDamaged, [&] {
      reader_->Select(
          positions, std::clamp<std::size_t>(batch_cells_ / count, 64, 16'384));
    });
  }

  std::unique_ptr<ParquetReader> reader_;
  bool has_decimal_comma_;
  bool is_verbatim_;
  std::size_t batch_cells_;
  std::uint64_t most_unpacked_;
  Layout layout_;
  std::shared_ptr<const Selection> selection_;
  std::int64_t rows_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableFile>> OpenParquetFile(
    const Shard& shard, const TableRequest& request) {
  static const absl::NoDestructor<absl::StatusOr<Opener>> opener(LoadPlugin());
  ABSL_RETURN_IF_ERROR(opener->status());
  ABSL_ASSIGN_OR_RETURN(const auto file, shard.open());
  const ParquetInput input = {
      .size = static_cast<std::int64_t>(file->size()),
      .read =
          [file](std::int64_t offset, std::span<char> out) {
            return std::string(file->ReadAt(offset, out).message());
          },
      .most_bytes = kMostWorkingBytes};
  std::unique_ptr<ParquetReader> reader;
  ABSL_RETURN_IF_ERROR(
      Guarded(kDamaged, [&] { reader.reset((**opener)(input)); }));
  if (reader->columns().empty()) return absl::InvalidArgumentError("is empty");
  if (reader->columns().size() > kMostColumns) {
    return absl::InvalidArgumentError(
        absl::StrCat("has more than the limit of ", kMostColumns, " columns"));
  }
  return std::make_unique<ParquetFile>(
      std::move(reader), request,
      MostUnpackedBytes(*file, request.most_unpacked_bytes));
}

}  // namespace internal
}  // namespace sconce
