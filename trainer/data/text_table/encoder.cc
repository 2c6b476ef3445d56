#include "sconce/trainer/data/text_table/encoder.h"

#include <algorithm>
#include <limits>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "sconce/base/context.h"
#include "sconce/base/utf8.h"
#include "sconce/config/slot.h"
#include "sconce/modules/pretrained/published_folder.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/tokenizer/tokenizer.pb.h"

namespace sconce::internal::text_table {
namespace {

using Piece = TokenizerSettings::Piece;

constexpr char kFilePrefix[] = "tokenizer/";
constexpr char kHasDecoder[] = "has_decoder";
constexpr char kDate[] = "date";
constexpr std::int64_t kNoLimit = std::numeric_limits<std::int32_t>::max();

std::int64_t RoomIn(const std::vector<Piece>& pieces, std::int64_t most) {
  const std::int64_t room =
      most - std::ranges::count_if(
                 pieces, [](const Piece& piece) { return piece.id >= 0; });
  TORCH_CHECK(room > 0,
              "data.max_length leaves no room beside the special tokens");
  return room;
}

// Each token's target is the one after it.
Sample NextTokens(TokenIds ids) {
  Sample sample = {.ids = std::move(ids)};
  sample.targets.assign(sample.ids.begin() + 1, sample.ids.end());
  sample.targets.push_back(kIgnored);
  return sample;
}

}  // namespace

Encoder::Encoder(const TextTableConfig& config, const FittedData* fitted,
                 const std::filesystem::path& published)
    : date_(absl::FromCivil(absl::ToCivilDay(absl::Now(), absl::UTCTimeZone()),
                            absl::UTCTimeZone())) {
  TokenizerSource source = {.published = published};
  for (const auto& [name, bytes] :
       fitted != nullptr ? fitted->preprocessing.tensors : TensorDict()) {
    if (std::string_view file = name; absl::ConsumePrefix(&file, kFilePrefix))
      source.stored[std::string(file)].assign(
          static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes());
  }
  TokenizerConfig slot = config.tokenizer();
  if (!HasSlotChoice(slot)) slot.MutableExtension(huggingface);
  tokenizer_ = OrThrow(Registry<Tokenizer>::Global().Create(slot, source));
  if (!source.stored.empty()) {
    const auto& metadata = fitted->preprocessing.metadata;
    max_length_ = fitted->spec.input_shape.at(0);
    has_decoder_ = metadata.contains(kHasDecoder);
    std::string ignored;
    if (metadata.contains(kDate))
      absl::ParseTime(absl::RFC3339_sec, metadata.at(kDate), &date_, &ignored);
  } else {
    const PublishedFolder model =
        published.empty() ? PublishedFolder() : DescribePublished(published);
    has_decoder_ = model.has_encoder_and_decoder;
    const std::int64_t limit =
        std::min(tokenizer_->settings().max_length.value_or(kNoLimit),
                 model.context.value_or(kNoLimit));
    if (limit < kNoLimit && !published.empty()) max_length_ = limit;
  }
  if (config.has_max_length()) max_length_ = config.max_length();
}

TensorFile Encoder::Stored() const {
  TensorFile file;
  for (auto& [name, bytes] : tokenizer_->Files())
    file.tensors.Set(
        kFilePrefix + name,
        at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte).clone());
  if (has_decoder_) file.metadata[kHasDecoder] = "true";
  if (absl::StrContains(tokenizer_->settings().chat_template, "strftime_now"))
    file.metadata[kDate] =
        absl::FormatTime(absl::RFC3339_sec, date_, absl::UTCTimeZone());
  return file;
}

Sample Encoder::Framed(TokenIds first, const std::optional<TokenIds>& second,
                       std::int64_t most) const {
  const TokenizerSettings& settings = tokenizer_->settings();
  const std::vector<Piece>& pieces =
      second.has_value() ? settings.pair : settings.single;
  const std::int64_t room = RoomIn(pieces, most);
  TokenIds other = second.value_or(TokenIds());
  Sample sample = {.is_cut = std::ssize(first) + std::ssize(other) > room};
  const auto keep = [&](TokenIds& ids, std::int64_t count) {
    if (std::ssize(ids) <= count) return;
    ids.erase(ids.begin() + (settings.cuts_the_start ? 0 : count),
              ids.end() - (settings.cuts_the_start ? count : 0));
  };
  if (sample.is_cut) {
    const bool is_first_longer = first.size() > other.size();
    keep(is_first_longer ? other : first, room / 2);
    keep(is_first_longer ? first : other,
         room - std::ssize(is_first_longer ? other : first));
  }
  for (const Piece& piece : pieces) {
    if (piece.id >= 0) sample.ids.push_back(piece.id);
    if (piece.id < 0)
      std::ranges::copy(piece.id == Piece::kFirstText ? first : other,
                        std::back_inserter(sample.ids));
    if (second.has_value()) sample.types.resize(sample.ids.size(), piece.type);
  }
  return sample;
}

Sample Encoder::Texts(const std::string& text,
                      const std::optional<std::string>& pair) {
  Sample sample =
      Framed(tokenizer_->Encode(text),
             pair.has_value() ? std::optional(tokenizer_->Encode(*pair))
                              : std::nullopt,
             max_length_);
  TORCH_CHECK(!sample.ids.empty(),
              "its text is empty, and this tokenizer adds no token to it");
  return sample;
}

Sample Encoder::Words(const std::vector<std::string>& words) {
  const std::vector<Piece>& pieces = tokenizer_->settings().single;
  const std::int64_t before =
      std::ranges::find(pieces, Piece::kFirstText, &Piece::id) - pieces.begin();
  const std::int64_t room = RoomIn(pieces, max_length_);
  TokenIds ids;
  std::vector<std::pair<std::int64_t, std::string>> placed;
  for (const std::string& word : words) {
    // The space tells a byte-level tokenizer that a word starts.
    const TokenIds own = tokenizer_->Encode(" " + word);
    placed.emplace_back(
        own.empty() || std::ssize(ids) >= room ? -1 : before + std::ssize(ids),
        word);
    ids.insert(ids.end(), own.begin(), own.end());
  }
  const bool is_cut = std::ssize(ids) > room;
  ids.resize(std::min(std::ssize(ids), room));
  Sample sample = Framed(ids, std::nullopt, max_length_);
  TORCH_CHECK(!sample.ids.empty(), "has no words");
  sample.is_cut = is_cut;
  sample.words = std::move(placed);
  return sample;
}

std::vector<Sample> Encoder::Document(const std::string& text) {
  const TokenizerSettings& settings = tokenizer_->settings();
  TokenIds ids = tokenizer_->Encode(text);
  if (ids.empty()) return {};
  // A template that closes a text is an encoder's, and goes around each window.
  const bool closes =
      !settings.single.empty() && settings.single.back().id >= 0;
  if (!closes) ids = Framed(ids, std::nullopt, kNoLimit).ids;
  if (!closes && !settings.ends.empty()) ids.push_back(settings.ends[0]);
  const std::int64_t room =
      closes ? RoomIn(settings.single, max_length_) : max_length_;
  std::vector<Sample> windows;
  for (std::int64_t start = 0; start + (closes ? 0 : 1) < std::ssize(ids);
       start += room) {
    const std::int64_t end = std::min(start + room, std::ssize(ids));
    const TokenIds part(ids.begin() + start, ids.begin() + end);
    windows.push_back(NextTokens(
        closes ? Framed(part, std::nullopt, max_length_).ids : part));
    if (!closes && end < std::ssize(ids))
      windows.back().targets.back() = ids[end];
  }
  return windows;
}

Sample Encoder::Conversation(const Messages& messages) {
  if (has_decoder_) {
    TORCH_CHECK(messages.size() == 2,
                "a model with an encoder and a decoder takes one prompt and "
                "one answer");
    const auto framed = [&](const Messages& message) {
      return Framed(tokenizer_->Encode(tokenizer_->Escape(
                        message.at("content").get<std::string>())),
                    std::nullopt, max_length_);
    };
    Sample sample = framed(messages[0]);
    Sample answer = framed(messages[1]);
    sample.targets = std::move(answer.ids);
    sample.lost_answer = answer.is_cut;
    sample.is_cut |= answer.is_cut;
    return sample;
  }
  const ChatTokens tokens = chat().Encode(messages);
  Sample sample = NextTokens(tokens.ids);
  std::int64_t needed = 0;
  for (std::size_t i = 1; i < tokens.ids.size(); ++i) {
    if (tokens.is_answer[i]) needed = static_cast<std::int64_t>(i);
    if (!tokens.is_answer[i]) sample.targets[i - 1] = kIgnored;
  }
  sample.is_cut = sample.lost_answer = needed > max_length_;
  sample.ids.resize(std::min(needed, max_length_));
  sample.targets.resize(sample.ids.size());
  return sample;
}

Sample Encoder::Start(const std::string& text) {
  Sample sample = Framed(tokenizer_->Encode(text), std::nullopt, kNoLimit);
  TORCH_CHECK(!sample.ids.empty(), "its text is empty");
  return sample;
}

Sample Encoder::Prompt(const Messages& messages) {
  if (!has_decoder_) return {.ids = chat().Prompt(messages)};
  TORCH_CHECK(messages.size() == 1,
              "a model with an encoder and a decoder takes one prompt");
  return Start(
      tokenizer_->Escape(messages[0].at("content").get<std::string>()));
}

Chat& Encoder::chat() {
  return chat_.has_value() ? *chat_ : chat_.emplace(*tokenizer_, date_);
}

}  // namespace sconce::internal::text_table
