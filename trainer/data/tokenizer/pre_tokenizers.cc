#include <utility>

#include "absl/strings/str_replace.h"
#include "sconce/trainer/data/tokenizer/stages.h"

namespace sconce::internal::tokenizer {
namespace {

using Parts = std::vector<std::string_view>;
using Finder = std::function<Parts(std::string_view)>;

// What becomes of the parts that match.
enum class Behavior : std::uint8_t {
  kRemoved,
  kIsolated,
  kMergedWithPrevious,
  kMergedWithNext,
  kContiguous
};

Behavior BehaviorOf(const Json& step) {
  const std::string name = ValueOr<std::string>(step, "behavior", "Isolated");
  int number = 0;
  for (const char* const known : {"Removed", "Isolated", "MergedWithPrevious",
                                  "MergedWithNext", "Contiguous"}) {
    if (name == known) return static_cast<Behavior>(number);
    ++number;
  }
  Refuse("the behavior ", name, " is not supported");
}

bool Joins(Behavior behavior, bool before_matched, bool matches) {
  if (behavior == Behavior::kContiguous) return before_matched == matches;
  if (behavior == Behavior::kMergedWithPrevious)
    return matches && !before_matched;
  return behavior == Behavior::kMergedWithNext && before_matched && !matches;
}

PreTokenizer Splitter(Finder find, Behavior behavior, bool inverts = false) {
  return [find = std::move(find), behavior, inverts](
             std::string_view text, bool is_first, WordSink sink) {
    const char* start = text.data();
    const char* end = start;
    bool matched = false;
    const auto flush = [&] {
      if (end > start && !(matched && behavior == Behavior::kRemoved))
        sink({start, end}, is_first && start == text.data());
      start = end;
    };
    const auto extend = [&](const char* to, bool matches) {
      if (to == end) return;
      if (!Joins(behavior, matched, matches)) flush();
      end = to;
      matched = matches;
    };
    for (const std::string_view match : find(text)) {
      extend(match.data(), inverts);
      extend(match.data() + match.size(), !inverts);
    }
    extend(text.data() + text.size(), inverts);
    flush();
  };
}

Finder Characters(bool (*is_wanted)(UChar32)) {
  return [is_wanted](std::string_view text) {
    Parts parts;
    ForEachCharacter(text, [&](UChar32 character, std::string_view bytes) {
      if (is_wanted(character)) parts.push_back(bytes);
    });
    return parts;
  };
}

Finder MatchesOf(const Json& pattern) {
  return [compiled = Pattern(pattern)](std::string_view text) {
    return compiled.Matches(text);
  };
}

PreTokenizer ByteLevel(const Json& step) {
  constexpr char kWords[] =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  const Json pattern = ValueOr(step, "use_regex", true)
                           ? Json{{"Regex", kWords}}
                           : Json{{"String", ""}};
  return [split = Splitter(MatchesOf(pattern), Behavior::kIsolated),
          adds_space = ValueOr(step, "add_prefix_space", true)](
             std::string_view text, bool is_first, WordSink sink) {
    split(absl::StrCat(adds_space && !text.starts_with(' ') ? " " : "", text),
          is_first, [&](std::string_view word, bool first) {
            sink(BytesAsCharacters(word), first);
          });
  };
}

PreTokenizer Metaspace(const Json& step) {
  const std::string mark = step.at("replacement");
  if (mark.empty() || mark.size() > 4)
    Refuse("Metaspace's replacement must be one character");
  const Json pattern = {{"String", ValueOr(step, "split", true) ? mark : ""}};
  return [mark, scheme = PrependScheme(step),
          split = Splitter(MatchesOf(pattern), Behavior::kMergedWithNext)](
             std::string_view given, bool is_first, WordSink sink) {
    std::string text = absl::StrReplaceAll(given, {{" ", mark}});
    if (!text.starts_with(mark) &&
        (scheme == "always" || (scheme == "first" && is_first)))
      text.insert(0, mark);
    split(text, is_first, sink);
  };
}

}  // namespace

std::string PrependScheme(const Json& step) {
  return ValueOr<std::string>(
      step, "prepend_scheme",
      ValueOr(step, "add_prefix_space", true) ? "always" : "never");
}

PreTokenizer MakePreTokenizer(const Json& step) {
  const std::string type = step.at("type");
  if (type == "ByteLevel") return ByteLevel(step);
  if (type == "Metaspace") return Metaspace(step);
  if (type == "WhitespaceSplit")
    return Splitter(Characters(IsSpace), Behavior::kRemoved);
  if (type == "Whitespace")
    return Splitter(MatchesOf({{"Regex", R"(\w+|[^\w\s]+)"}}),
                    Behavior::kRemoved, /*inverts=*/true);
  if (type == "Punctuation")
    return Splitter(Characters(IsPunctuation), BehaviorOf(step));
  if (type == "Split")
    return Splitter(MatchesOf(step.at("pattern")), BehaviorOf(step),
                    ValueOr(step, "invert", false));
  if (type == "Digits") {
    return Splitter(Characters([](UChar32 c) {
                      return (U_GET_GC_MASK(c) & U_GC_N_MASK) != 0;
                    }),
                    ValueOr(step, "individual_digits", false)
                        ? Behavior::kIsolated
                        : Behavior::kContiguous);
  }
  if (type != "BertPreTokenizer")
    Refuse("the pre_tokenizer ", type, " is not supported");
  return
      [split = Splitter(
           Characters([](UChar32 c) { return IsSpace(c) || IsPunctuation(c); }),
           Behavior::kIsolated)](std::string_view text, bool is_first,
                                 WordSink sink) {
        split(text, is_first, [&](std::string_view word, bool first) {
          if (!StripStart(word).empty()) sink(word, first);
        });
      };
}

}  // namespace sconce::internal::tokenizer
