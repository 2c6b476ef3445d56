#include "sconce/trainer/data/table/read/parquet_plugin.h"

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/buffer.h>
#include <arrow/compute/cast.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <cmath>
#include <new>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <utility>

namespace sconce::internal {
namespace {

void Check(const arrow::Status& status) {
  if (status.IsOutOfMemory()) throw std::bad_alloc();
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <typename T>
T Checked(arrow::Result<T> result) {
  Check(result.status());
  return std::move(result).ValueUnsafe();
}

class Input : public arrow::io::RandomAccessFile {
 public:
  Input(ParquetInput input, arrow::MemoryPool* pool)
      : input_(std::move(input)), pool_(pool) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<std::int64_t> GetSize() override { return input_.size; }
  arrow::Result<std::int64_t> Tell() const override { return offset_; }

  arrow::Status Seek(std::int64_t offset) override {
    if (offset < 0 || offset > input_.size)
      return arrow::Status::IOError("an offset lies outside the file");
    offset_ = offset;
    return arrow::Status::OK();
  }

  arrow::Result<std::int64_t> Read(std::int64_t count, void* out) override {
    count = std::clamp<std::int64_t>(count, 0, input_.size - offset_);
    const std::string error =
        input_.read(offset_, std::span(static_cast<char*>(out), count));
    if (!error.empty()) return arrow::Status::IOError(error);
    offset_ += count;
    return count;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(
      std::int64_t count) override {
    count = std::clamp<std::int64_t>(count, 0, input_.size - offset_);
    ARROW_ASSIGN_OR_RAISE(auto buffer, arrow::AllocateBuffer(count, pool_));
    ARROW_RETURN_NOT_OK(Read(count, buffer->mutable_data()));
    return buffer;
  }

 private:
  ParquetInput input_;
  arrow::MemoryPool* pool_;
  std::int64_t offset_ = 0;
};

// Writers choose the unit as they like, so it must not show in the numbers.
std::shared_ptr<arrow::Array> InSeconds(const arrow::DurationArray& ticks,
                                        arrow::MemoryPool& pool) {
  // Each unit is a thousandth of the one before.
  const double per_second = std::pow(
      1000, static_cast<int>(
                static_cast<const arrow::DurationType&>(*ticks.type()).unit()));
  arrow::DoubleBuilder seconds(&pool);
  for (const std::optional<std::int64_t> count : ticks) {
    Check(count ? seconds.Append(static_cast<double>(*count) / per_second)
                : seconds.AppendNull());
  }
  return Checked(seconds.Finish());
}

nlohmann::ordered_json AsJson(const arrow::Scalar& value) {
  if (!value.is_valid) return nullptr;
  const arrow::Type::type type = value.type->id();
  if (type == arrow::Type::STRUCT) {
    nlohmann::ordered_json object = nlohmann::ordered_json::object();
    for (int i = 0; i < value.type->num_fields(); ++i)
      object[value.type->field(i)->name()] =
          AsJson(*static_cast<const arrow::StructScalar&>(value).value[i]);
    return object;
  }
  if (!arrow::is_list_like(type)) {
    const std::string text = value.ToString();
    return (arrow::is_numeric(type) || type == arrow::Type::BOOL) &&
                   nlohmann::json::accept(text)
               ? nlohmann::ordered_json::parse(text)
               : nlohmann::ordered_json(text);
  }
  const arrow::Array& items =
      *static_cast<const arrow::BaseListScalar&>(value).value;
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (std::int64_t i = 0; i < items.length(); ++i)
    list.push_back(AsJson(*Checked(items.GetScalar(i))));
  return list;
}

std::shared_ptr<arrow::Array> AsJsonTexts(const arrow::Array& values,
                                          arrow::MemoryPool& pool) {
  arrow::StringBuilder texts(&pool);
  for (std::int64_t i = 0; i < values.length(); ++i)
    Check(texts.Append(AsJson(*Checked(values.GetScalar(i))).dump()));
  return Checked(texts.Finish());
}

void AddLeaves(const parquet::arrow::SchemaField& field,
               std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children)
    AddLeaves(child, leaves);
}

class Batch : public ParquetBatch {
 public:
  Batch(std::shared_ptr<arrow::MemoryPool> pool,
        std::shared_ptr<arrow::RecordBatch> batch)
      : pool_(std::move(pool)), batch_(std::move(batch)) {}

  std::int64_t rows() const override { return batch_->num_rows(); }

  std::vector<std::string_view> Spell(int column) override {
    std::shared_ptr<arrow::Array> values = batch_->column(column);
    Check(values->ValidateFull());
    if (arrow::is_nested(values->type_id()))
      values = AsJsonTexts(*values, *pool_);
    if (values->type_id() == arrow::Type::TIMESTAMP) {
      // It is stored in UTC, and so needs no table of time zones.
      const auto& type =
          static_cast<const arrow::TimestampType&>(*values->type());
      values = Checked(values->View(arrow::timestamp(type.unit())));
    }
    if (values->type_id() == arrow::Type::DURATION)
      values =
          InSeconds(static_cast<const arrow::DurationArray&>(*values), *pool_);
    arrow::compute::ExecContext context(pool_.get());
    const auto& texts = static_cast<const arrow::StringArray&>(
        *texts_.emplace_back(Checked(arrow::compute::Cast(
            *values, arrow::utf8(), arrow::compute::CastOptions::Safe(),
            &context))));
    std::vector<std::string_view> cells(texts.length());
    for (std::int64_t i = 0; i < texts.length(); ++i) {
      if (texts.IsValid(i)) cells[i] = texts.GetView(i);
    }
    return cells;
  }

 private:
  // It must outlive the arrays.
  std::shared_ptr<arrow::MemoryPool> pool_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  std::vector<std::shared_ptr<arrow::Array>> texts_;
};

class Reader : public ParquetReader {
 public:
  explicit Reader(const ParquetInput& input)
      : pool_(std::make_shared<arrow::CappedMemoryPool>(
            arrow::system_memory_pool(), input.most_bytes)) {
    // A page at a time is read, however large the row group.
    parquet::ReaderProperties properties(pool_.get());
    properties.enable_buffered_stream();
    properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrow_properties(/*use_threads=*/false);
    arrow_properties.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    Check(
        builder.Open(std::make_shared<Input>(input, pool_.get()), properties));
    file_ = Checked(builder.memory_pool(pool_.get())
                        ->properties(arrow_properties)
                        ->Build());
    for (const auto& field : file_->manifest().schema_fields) {
      const arrow::Type::type type = field.field->type()->id();
      columns_.push_back({.name = field.field->name(),
                          .is_nested = !field.is_leaf(),
                          .has_fractions = arrow::is_floating(type) ||
                                           arrow::is_decimal(type) ||
                                           type == arrow::Type::DURATION});
    }
  }

  const std::vector<ParquetColumn>& columns() const override {
    return columns_;
  }

  std::int64_t rows() const override {
    return file_->parquet_reader()->metadata()->num_rows();
  }

  void Select(const std::vector<int>& columns,
              std::int64_t batch_rows) override {
    std::vector<int> leaves;
    leaves.reserve(columns.size());
    for (const int column : columns)
      AddLeaves(file_->manifest().schema_fields[column], leaves);
    std::vector<int> groups(file_->num_row_groups());
    std::iota(groups.begin(), groups.end(), 0);
    file_->set_batch_size(batch_rows);
    batches_ = Checked(file_->GetRecordBatchReader(groups, leaves));
  }

  std::unique_ptr<ParquetBatch> Next() override {
    std::shared_ptr<arrow::RecordBatch> batch;
    Check(batches_->ReadNext(&batch));
    if (batch == nullptr) return nullptr;
    Check(batch->Validate());
    return std::make_unique<Batch>(pool_, std::move(batch));
  }

 private:
  std::shared_ptr<arrow::MemoryPool> pool_;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::vector<ParquetColumn> columns_;
};

}  // namespace

ParquetReader* SconceOpenParquet(const ParquetInput& input) {
  return new Reader(input);
}

}  // namespace sconce::internal
