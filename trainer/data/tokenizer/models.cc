// BPE, WordPiece and Unigram, which each cut a word into tokens.
// libsentencepiece has a Unigram, but adds its scores in 32 bits, and so breaks
// ties otherwise than a tokenizer.json does.

#include <algorithm>
#include <limits>
#include <queue>
#include <ranges>
#include <utility>

#include "absl/strings/str_format.h"
#include "sconce/trainer/data/tokenizer/stages.h"

namespace sconce::internal::tokenizer {
namespace {

constexpr std::size_t kMostTokenBytes = 1024;

void Add(const std::string& token, std::int64_t id, Vocabulary& vocabulary) {
  if (id < 0 || id >= kMostTokens || token.size() > kMostTokenBytes)
    Refuse("its ids must be below ", kMostTokens, ", and its tokens at most ",
           kMostTokenBytes, " bytes");
  vocabulary.ids[token] = static_cast<std::int32_t>(id);
}

void ReadVocabulary(const Json& model, Vocabulary& vocabulary) {
  for (const auto& [token, id] : model.at("vocab").items())
    Add(token, id.get<std::int64_t>(), vocabulary);
  const std::string unknown = ValueOr<std::string>(model, "unk_token", "");
  if (!unknown.empty()) vocabulary.unknown = vocabulary.Find(unknown);
}

// Returns false, and appends nothing, unless each byte has a token.
bool AppendBytes(std::string_view bytes, const Vocabulary& vocabulary,
                 TokenIds& ids) {
  TokenIds own;
  for (const unsigned char byte : bytes)
    own.push_back(vocabulary.Find(absl::StrFormat("<0x%02X>", byte)));
  if (std::ranges::count(own, -1) > 0) return false;
  ids.insert(ids.end(), own.begin(), own.end());
  return true;
}

// Returns where each character starts, and then where the last ends.
std::vector<std::size_t> BordersOf(std::string_view word) {
  std::vector<std::size_t> borders = {0};
  ForEachCharacter(word, [&](UChar32 /*character*/, std::string_view bytes) {
    borders.push_back(borders.back() + bytes.size());
  });
  return borders;
}

class Bpe {
 public:
  Bpe(const Json& model, Vocabulary& vocabulary)
      : vocabulary_(&vocabulary),
        fuses_unknown_(ValueOr(model, "fuse_unk", false)),
        has_bytes_(ValueOr(model, "byte_fallback", false)),
        tries_whole_(ValueOr(model, "ignore_merges", false)) {
    if (ValueOr(model, "dropout", 0.0) != 0)
      Refuse("BPE's dropout is not supported");
    for (const char* const key :
         {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!ValueOr<std::string>(model, key, "").empty())
        Refuse("BPE's ", key, " is not supported");
    }
    ReadVocabulary(model, vocabulary);
    std::int32_t rank = 0;
    for (const Json& merge : model.at("merges")) {
      std::string left = merge.is_string() ? merge : merge.at(0);
      const std::size_t space =
          merge.is_string() ? left.find(' ') : left.size();
      const std::string right = merge.is_string()
                                    ? left.substr(space + 1)
                                    : merge.at(1).get<std::string>();
      left = left.substr(0, space);
      const std::pair both(vocabulary.Find(left), vocabulary.Find(right));
      const std::int32_t merged = vocabulary.Find(left + right);
      if (std::min({both.first, both.second, merged}) < 0)
        Refuse("merge ", rank + 1, " has a token that the vocabulary lacks");
      merges_[both] = {rank++, merged};
    }
  }

  void operator()(std::string_view word, TokenIds& ids) const {
    if (const std::int32_t whole = tries_whole_ ? vocabulary_->Find(word) : -1;
        whole >= 0) {
      ids.push_back(whole);
      return;
    }
    TokenIds symbols;
    bool was_unknown = false;
    ForEachCharacter(word, [&](UChar32 /*character*/, std::string_view bytes) {
      const std::int32_t id = vocabulary_->Find(bytes);
      if (id >= 0) symbols.push_back(id);
      const bool is_unknown =
          id < 0 && !(has_bytes_ && AppendBytes(bytes, *vocabulary_, symbols));
      if (is_unknown && vocabulary_->unknown >= 0 &&
          !(was_unknown && fuses_unknown_))
        symbols.push_back(vocabulary_->unknown);
      was_unknown = is_unknown;
    });
    MergeAll(symbols);
    std::ranges::copy_if(symbols, std::back_inserter(ids),
                         [](std::int32_t id) { return id >= 0; });
  }

 private:
  struct Merge {
    std::int32_t rank = 0;
    std::int32_t id = 0;
  };

  // A symbol that joins the one before it becomes -1.
  void MergeAll(TokenIds& symbols) const {
    const int count = static_cast<int>(symbols.size());
    std::vector<int> next(count);
    std::vector<int> before(count);
    const auto merge_at = [&](int left) -> const Merge* {
      if (left < 0 || next[left] == count) return nullptr;
      const auto found =
          merges_.find(std::pair(symbols[left], symbols[next[left]]));
      return found == merges_.end() ? nullptr : &found->second;
    };
    // It has ranks and places, with the lowest first.
    std::priority_queue<std::pair<int, int>, std::vector<std::pair<int, int>>,
                        std::greater<>>
        queue;
    const auto offer = [&](int left) {
      if (const Merge* const merge = merge_at(left))
        queue.emplace(merge->rank, left);
    };
    for (int i = 0; i < count; ++i) {
      next[i] = i + 1;
      before[i] = i - 1;
      offer(i);
    }
    while (!queue.empty()) {
      const auto [rank, left] = queue.top();
      queue.pop();
      const Merge* const merge = merge_at(left);
      if (merge == nullptr || merge->rank != rank) continue;
      symbols[left] = merge->id;
      symbols[next[left]] = -1;
      next[left] = next[next[left]];
      if (next[left] < count) before[next[left]] = left;
      offer(before[left]);
      offer(left);
    }
  }

  const Vocabulary* vocabulary_;
  bool fuses_unknown_;
  bool has_bytes_;
  bool tries_whole_;
  absl::flat_hash_map<std::pair<std::int32_t, std::int32_t>, Merge> merges_;
};

WordEncoder WordPiece(const Json& model, Vocabulary& vocabulary) {
  ReadVocabulary(model, vocabulary);
  const std::size_t most = model.at("max_input_chars_per_word");
  if (vocabulary.unknown < 0 || most > kMostTokenBytes)
    Refuse(
        "WordPiece needs its unk_token, and a max_input_chars_per_word of at "
        "most ",
        kMostTokenBytes);
  const std::string prefix = model.at("continuing_subword_prefix");
  CheckGrowth(0, 64 * prefix.size());
  return [&vocabulary, most, prefix](std::string_view word, TokenIds& ids) {
    const std::vector<std::size_t> borders = BordersOf(word);
    const std::size_t count = borders.size() - 1;
    const std::size_t first = ids.size();
    std::size_t start = 0;
    for (std::size_t end = count; end > start && count <= most; --end) {
      const std::int32_t id = vocabulary.Find(absl::StrCat(
          start == 0 ? "" : prefix,
          word.substr(borders[start], borders[end] - borders[start])));
      if (id < 0) continue;
      ids.push_back(id);
      start = std::exchange(end, count + 1);
    }
    if (start == count) return;
    ids.resize(first);
    ids.push_back(vocabulary.unknown);
  };
}

class Unigram {
 public:
  Unigram(const Json& model, Vocabulary& vocabulary)
      : vocabulary_(&vocabulary),
        has_bytes_(ValueOr(model, "byte_fallback", false)) {
    for (const Json& entry : model.at("vocab")) {
      const std::string token = entry.at(0);
      Add(token, std::ssize(scores_), vocabulary);
      scores_.push_back(entry.at(1));
      longest_ = std::max(longest_, token.size());
    }
    vocabulary.unknown = ValueOr(model, "unk_id", -1);
    if (vocabulary.unknown < 0 || vocabulary.unknown >= std::ssize(scores_))
      Refuse("Unigram needs its unk_id");
    unknown_score_ = std::ranges::min(scores_) - 10;
  }

  void operator()(std::string_view word, TokenIds& ids) const {
    const std::vector<std::size_t> borders = BordersOf(word);
    const std::vector<Path> best = BestPaths(word, borders);
    std::vector<std::string_view> pieces;
    for (std::size_t end = borders.size() - 1; end > 0;) {
      std::size_t start = best[end].start;
      // Unknown neighbours make one piece.
      while (best[end].id == vocabulary_->unknown && start > 0 &&
             best[start].id == vocabulary_->unknown)
        start = best[start].start;
      pieces.push_back(
          word.substr(borders[start], borders[end] - borders[start]));
      end = start;
    }
    for (const std::string_view piece : std::views::reverse(pieces)) {
      const std::int32_t id = vocabulary_->Find(piece);
      if (id >= 0 || !has_bytes_ || !AppendBytes(piece, *vocabulary_, ids))
        ids.push_back(id >= 0 ? id : vocabulary_->unknown);
    }
  }

 private:
  // The best way to some character ends in the token `id`, from `start`.
  struct Path {
    double score = 0;
    std::size_t start = 0;
    std::int32_t id = -1;
  };

  std::vector<Path> BestPaths(std::string_view word,
                              const std::vector<std::size_t>& borders) const {
    std::vector<Path> best(borders.size());
    for (std::size_t start = 0; start + 1 < borders.size(); ++start) {
      for (std::size_t end = start + 1; end < borders.size(); ++end) {
        const std::size_t bytes = borders[end] - borders[start];
        if (bytes > longest_ && end > start + 1) break;
        const std::int32_t id =
            vocabulary_->Find(word.substr(borders[start], bytes));
        if (id < 0 && end > start + 1) continue;
        const double score =
            (id < 0 ? unknown_score_ : scores_[id]) + best[start].score;
        if (best[end].id < 0 || score > best[end].score)
          best[end] = {score, start, id < 0 ? vocabulary_->unknown : id};
      }
    }
    return best;
  }

  const Vocabulary* vocabulary_;
  bool has_bytes_;
  std::vector<double> scores_;
  double unknown_score_ = 0;
  std::size_t longest_ = 0;
};

}  // namespace

WordEncoder MakeWordEncoder(const Json& model, Vocabulary& vocabulary) {
  // Early files do not name it.
  std::string type = model.at("vocab").is_array() ? "Unigram" : "WordPiece";
  type = ValueOr<std::string>(model, "type",
                              model.contains("merges") ? "BPE" : type);
  if (type == "BPE") return Bpe(model, vocabulary);
  if (type == "Unigram") return Unigram(model, vocabulary);
  if (type != "WordPiece") Refuse("the model ", type, " is not supported");
  return WordPiece(model, vocabulary);
}

}  // namespace sconce::internal::tokenizer
