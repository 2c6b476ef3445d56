#include "sconce/trainer/predict/encoding.h"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/csv.h"

namespace sconce::internal {
namespace {

using Kind = PredictedBatch::Kind;
using Cells = std::vector<std::string>;

std::string JsonText(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/false,
                                   nlohmann::json::error_handler_t::replace);
}

// In the fewest digits that give the same number back.
template <typename T>
std::string Spell(T number, OutputFormat format) {
  std::array<char, 32> room;
  std::string digits(
      room.data(),
      std::to_chars(room.data(), room.data() + room.size(), number).ptr);
  if (std::isfinite(number)) return digits;
  if (format == OutputFormat::kJsonLines) return "null";
  return std::isnan(number) ? "nan" : CsvCell(digits);
}

Cells NumbersIn(const at::Tensor& values, std::int64_t row,
                OutputFormat format) {
  const std::int64_t width = values.numel() / values.size(0);
  Cells cells(width);
  const auto spell = [&](const auto* all) {
    for (std::int64_t i = 0; i < width; ++i)
      cells[i] = Spell(all[row * width + i], format);
  };
  if (values.scalar_type() == at::kFloat) {
    spell(values.const_data_ptr<float>());
  } else if (values.scalar_type() == at::kDouble) {
    spell(values.const_data_ptr<double>());
  } else {
    spell(values.const_data_ptr<std::int64_t>());
  }
  return cells;
}

const char* TitleOfTexts(const PredictedBatch& batch) {
  if (batch.kind == Kind::kText) return "text";
  return batch.kind == Kind::kLabels ? "labels" : "class";
}

std::string CsvHeader(const PredictedBatch& batch) {
  Cells titles;
  if (!batch.names.empty()) titles.emplace_back("name");
  if (!batch.texts.empty()) titles.emplace_back(TitleOfTexts(batch));
  for (const std::string& label : batch.labels) {
    titles.push_back(batch.kind == Kind::kTargets ? label
                                                  : "probability_" + label);
  }
  if (batch.kind == Kind::kNumbers) {
    for (const auto& [name, values] : batch.numbers) {
      const std::int64_t width = values.numel() / batch.size;
      for (std::int64_t i = 0; i < width; ++i) {
        titles.push_back(width == 1 ? name : absl::StrCat(name, "_", i));
      }
    }
  }
  return CsvRow(titles);
}

std::string CsvLine(const PredictedBatch& batch, std::int64_t row) {
  Cells cells;
  if (!batch.names.empty()) cells.push_back(CsvCell(batch.names[row]));
  if (!batch.texts.empty()) cells.push_back(CsvCell(batch.texts[row]));
  if (batch.kind != Kind::kText) {
    for (const auto& [name, values] : batch.numbers) {
      const Cells numbers = NumbersIn(values, row, OutputFormat::kCsv);
      cells.insert(cells.end(), numbers.begin(), numbers.end());
    }
  }
  return absl::StrJoin(cells, ",");
}

// Lists within lists, of `shape`. It moves `next` past the cells that it takes.
std::string JsonArray(at::IntArrayRef shape, Cells::const_iterator& next) {
  if (shape.empty()) return *next++;
  Cells items(shape.front());
  for (std::string& item : items) item = JsonArray(shape.slice(1), next);
  return absl::StrCat("[", absl::StrJoin(items, ","), "]");
}

std::string JsonObject(const Cells& keys, Cells values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = absl::StrCat(JsonText(keys[i]), ":", values[i]);
  }
  return absl::StrCat("{", absl::StrJoin(values, ","), "}");
}

std::string JsonLine(const PredictedBatch& batch, std::int64_t row) {
  Cells keys;
  Cells values;
  const auto add = [&](const std::string& key, const std::string& value) {
    keys.push_back(key);
    values.push_back(value);
  };
  if (!batch.names.empty()) add("name", JsonText(batch.names[row]));
  if (!batch.texts.empty())
    add(TitleOfTexts(batch), JsonText(batch.texts[row]));
  for (const auto& [name, numbers] : batch.numbers) {
    const Cells cells = NumbersIn(numbers, row, OutputFormat::kJsonLines);
    auto next = cells.begin();
    add(name, batch.labels.empty() ? JsonArray(numbers.sizes().slice(1), next)
                                   : JsonObject(batch.labels, cells));
  }
  return JsonObject(keys, values);
}

// Several outputs stand side by side, as in a CSV.
at::Tensor AsOneArray(const PredictedBatch& batch) {
  if (batch.numbers.size() == 1) return batch.numbers.begin()->second;
  std::vector<at::Tensor> columns;
  for (const auto& [name, values] : batch.numbers) {
    columns.push_back(values.view({batch.size, values.numel() / batch.size}));
  }
  return at::cat(columns, 1);
}

// Version 1.0: the magic, the text's length in two bytes, and the text.
std::string NpyHeader(const at::Tensor& rows, std::int64_t total) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::string_view kMagic("\x93NUMPY\x01\x00", 8);
  constexpr std::size_t kAlignment = 64;
  std::string text = absl::StrCat(
      "{'descr': '<", rows.is_floating_point() ? "f" : "i", rows.element_size(),
      "', 'fortran_order': False, 'shape': (", total, ", ",
      absl::StrJoin(rows.sizes().slice(1), ", "), ")}");
  text.append(kAlignment - (kMagic.size() + 2 + text.size()) % kAlignment, ' ');
  text.back() = '\n';
  const std::string length = {static_cast<char>(text.size() & 0xFF),
                              static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kMagic, length, text);
}

std::string NpyBytes(const PredictedBatch& batch) {
  const at::Tensor rows = AsOneArray(batch);
  return absl::StrCat(
      batch.first == 0 ? NpyHeader(rows, batch.total) : "",
      std::string_view(static_cast<const char*>(rows.const_data_ptr()),
                       rows.nbytes()));
}

std::string Lines(const PredictedBatch& batch,
                  std::string (*line)(const PredictedBatch&, std::int64_t)) {
  std::string text;
  for (std::int64_t row = 0; row < batch.size; ++row)
    absl::StrAppend(&text, line(batch, row), "\n");
  return text;
}

}  // namespace

absl::StatusOr<OutputFormat> FormatOf(const std::filesystem::path& path) {
  const std::string extension =
      absl::AsciiStrToLower(path.extension().string());
  if (extension == ".csv") return OutputFormat::kCsv;
  if (extension == ".jsonl" || extension == ".ndjson")
    return OutputFormat::kJsonLines;
  if (extension == ".npy") return OutputFormat::kNpy;
  return absl::InvalidArgumentError(absl::StrCat(
      path.string(), ": the output's name must end in .csv, .jsonl or .npy"));
}

std::string PredictionEncoder::Encode(const PredictedBatch& batch) {
  if (format_ == OutputFormat::kJsonLines) return Lines(batch, JsonLine);
  const bool is_text = batch.kind == Kind::kText;
  if (format_ == OutputFormat::kConsole && is_text)
    return absl::StrJoin(batch.texts, "\n") + "\n";
  if (format_ == OutputFormat::kNpy || !is_text) CheckLayout(batch);
  if (format_ == OutputFormat::kNpy) return NpyBytes(batch);
  return (batch.first == 0 ? CsvHeader(batch) : "") + Lines(batch, CsvLine);
}

void PredictionEncoder::CheckLayout(const PredictedBatch& batch) {
  const std::string layout = absl::StrJoin(
      batch.numbers, ", ", [](std::string* out, const auto& entry) {
        *out += c10::str(entry.first, " of ", entry.second.scalar_type(),
                         entry.second.sizes().slice(1));
      });
  if (batch.first == 0) layout_ = layout;
  TORCH_CHECK(layout == layout_, "the first input gives ", layout_,
              ", and input ", batch.first + 1, " gives ", layout,
              "; only .jsonl holds rows that differ");
}

}  // namespace sconce::internal
