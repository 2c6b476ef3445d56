#include "sconce/trainer/data/table/values/numbers.h"

#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

// Each comes before any that it starts with.
constexpr auto kCurrencies = std::to_array<std::string_view>(
    {"$",   "€",   "£",   "¥",   "₹",   "₩",   "₽",   "₺",   "₪",   "₫",
     "₱",   "₦",   "฿",   "R$",  "US$", "A$",  "AU$", "C$",  "CA$", "HK$",
     "MX$", "NT$", "NZ$", "S$",  "Rs.", "Rs",  "Rp",  "kr.", "kr",  "zł",
     "Kč",  "AED", "ARS", "AUD", "BRL", "CAD", "CHF", "CLP", "CNY", "COP",
     "CZK", "DKK", "EGP", "EUR", "GBP", "HKD", "HUF", "IDR", "ILS", "INR",
     "JPY", "KES", "KRW", "MXN", "MYR", "NGN", "NOK", "NZD", "PHP", "PKR",
     "PLN", "RMB", "RON", "RUB", "SAR", "SEK", "SGD", "THB", "TRY", "TWD",
     "UAH", "USD", "VND", "ZAR"});
constexpr std::string_view kDigits = "0123456789";

constexpr std::array<double, 23> kPowers = {
    1,    1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
constexpr std::array<double, 2> kSigns = {1, -1};
constexpr int kMostDigits = 19;

// Not NFKC, which would make 102 of 10².
std::string Narrow(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return Tidy(text);
  icu::UnicodeString wide = icu::UnicodeString::fromUTF8(Tidy(text));
  for (std::int32_t i = 0; i < wide.length(); ++i) {
    const char16_t c = wide[i];
    if (c >= u'\uFF01' && c <= u'\uFF5E')
      wide.setCharAt(i, c - u'\uFF01' + '!');
    if (c == u'\u2212' || c == u'\u2013') wide.setCharAt(i, '-');
    if (c == u'\u2019') wide.setCharAt(i, '\'');
  }
  std::string narrow;
  wide.toUTF8String(narrow);
  return narrow;
}

// The digits of "1,234,567" or "12,34,567"; nothing if the groups are wrong.
std::optional<std::string> Ungrouped(std::string_view whole) {
  const std::size_t first = whole.find_first_not_of(kDigits);
  std::string digits(whole.substr(0, first));
  if (first == std::string_view::npos) return digits;
  if (first == 0 || first > 3 || whole[0] == '0') return std::nullopt;
  const char mark = whole[first];
  whole.remove_prefix(first);
  while (whole.starts_with(mark)) {
    whole.remove_prefix(1);
    const std::string_view group =
        whole.substr(0, whole.find_first_not_of(kDigits));
    whole.remove_prefix(group.size());
    const bool is_indian = group.size() == 2 && mark == ',' && !whole.empty();
    if (group.size() != 3 && !is_indian) return std::nullopt;
    digits += group;
  }
  if (!whole.empty()) return std::nullopt;
  return digits;
}

std::optional<double> ReadBody(std::string_view body, std::string_view exponent,
                               int convention) {
  const std::size_t mark =
      std::min(body.find(convention == kDecimalPoint ? '.' : ','), body.size());
  const std::optional<std::string> whole = Ungrouped(body.substr(0, mark));
  if (!whole) return std::nullopt;
  return ParsePlainNumber(absl::StrCat(*whole, body.substr(mark), exponent),
                          convention);
}

std::string_view Take(std::string_view& text, std::size_t size) {
  const std::string_view taken = text.substr(0, size);
  text.remove_prefix(taken.size());
  return taken;
}

std::string_view TakeExponent(std::string_view& text) {
  if (text.size() < 2 || absl::ascii_tolower(text[0]) != 'e') return "";
  const std::size_t digits = text[1] == '-' || text[1] == '+' ? 2 : 1;
  if (digits == text.size() || !absl::ascii_isdigit(text[digits])) return "";
  return Take(text, text.find_first_not_of(kDigits, digits));
}

std::string_view TakeCurrency(std::string_view& text) {
  if (text.empty() || absl::ascii_isdigit(text[0])) return "";
  for (const std::string_view sign : kCurrencies) {
    if (!absl::ConsumePrefix(&text, sign)) continue;
    absl::ConsumePrefix(&text, " ");
    return sign;
  }
  return "";
}

// Takes the brackets off "(12)", "($12)" or "(12) €". `text` is a part of
// `whole`, which it may change.
bool TakeBrackets(std::string_view& text, std::string& whole) {
  if (!text.starts_with('(')) return false;
  const std::size_t close = text.find(')');
  if (close == std::string_view::npos) return false;
  const std::string_view after =
      absl::StripLeadingAsciiWhitespace(text.substr(close + 1));
  if (!after.empty() && !IsCurrency(after)) return false;
  whole[text.data() - whole.data() + close] = ' ';
  text = absl::StripAsciiWhitespace(text.substr(1));
  return true;
}

// Takes the "M" off "$56.7M", and returns it as an exponent.
std::string_view TakeMagnitude(std::string_view& text) {
  const std::string_view word = absl::StripPrefix(text, " ");
  std::string_view exponent;
  if (IsOneOf(word, {"k", "thousand"})) exponent = "e3";
  if (IsOneOf(word, {"m", "mm", "mn", "million"})) exponent = "e6";
  if (IsOneOf(word, {"b", "bn", "billion"})) exponent = "e9";
  if (IsOneOf(word, {"tn", "trillion"})) exponent = "e12";
  if (!exponent.empty()) text = "";
  return exponent;
}

bool IsWord(std::string_view text) {
  return absl::ascii_isalpha(text[0]) && TakeCurrency(text).empty();
}

bool IsUnit(std::string_view text) {
  constexpr std::size_t kLongest = 8;
  return text.size() <= kLongest &&
         (!absl::ascii_ispunct(text[0]) || text == "%" || text == "$") &&
         text.find_first_of("0123456789 ") == std::string_view::npos;
}

std::optional<double> ParseLongNumber(std::string_view text, int convention) {
  std::string respelt;
  if (convention != kDecimalPoint) {
    if (absl::StrContains(text, '.')) return std::nullopt;
    respelt = text;
    if (convention == kDecimalComma) std::ranges::replace(respelt, ',', '.');
    text = respelt;
  }
  double value = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() ||
      std::abs(value) > std::numeric_limits<float>::max()) {
    return std::nullopt;
  }
  return value;
}

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// Appends the digits at the start of `text` to `value`, and counts them.
int TakeDigits(std::string_view& text, std::uint64_t& value) {
  std::size_t count = 0;
  for (; count < text.size() && IsDigit(text[count]); ++count) {
    value = value * 10 + (text[count] - '0');
  }
  text.remove_prefix(count);
  return count;
}

// The same, four at a time while it can: decimals come in long runs.
int TakeDecimals(std::string_view& text, std::uint64_t& value) {
  static_assert(std::endian::native == std::endian::little);
  int count = 0;
  for (std::uint32_t four = 0; text.size() >= 4; count += 4) {
    std::memcpy(&four, text.data(), 4);
    four ^= 0x30303030;
    if (((four + 0x76767676) | four) & 0x80808080) break;  // A byte is over 9.
    const std::uint32_t pairs = (four * 10 + (four >> 8)) & 0x00FF00FF;
    value = value * 10'000 + (pairs & 0xFF) * 100 + (pairs >> 16);
    text.remove_prefix(4);
  }
  return count + TakeDigits(text, value);
}

// Appends the `count` digits at `text`, at most 8, without a branch on that.
std::uint64_t WithWord(std::uint64_t value, const char* text, int count) {
  static constexpr std::array<std::uint64_t, 9> kScales = {
      1, 10, 100, 1000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000};
  std::uint64_t word = 0;
  std::memcpy(&word, text, sizeof(word));
  // In two steps, since a shift by 64 is undefined.
  word = (word & 0x0F0F0F0F0F0F0F0F) << (32 - 4 * count) << (32 - 4 * count);
  word = (word * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FF;
  word = (word * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFF;
  return value * kScales[count] + (word * (1 + (10'000ULL << 32)) >> 32);
}

[[gnu::always_inline]] inline std::uint64_t WithDigits(std::uint64_t value,
                                                       const char* text,
                                                       int count) {
  for (; count > 8; count -= 8, text += 8) value = WithWord(value, text, 8);
  return WithWord(value, text, count);
}

// Has a bit for each of the next 32 bytes that is no digit, and all higher
// ones.
std::uint64_t NonDigits(const char* text) {
  using Bytes = unsigned char __attribute__((ext_vector_type(32)));
  using Bits = bool __attribute__((ext_vector_type(32)));
  Bytes bytes;
  std::memcpy(&bytes, text, sizeof(bytes));
  const Bits is_digit = __builtin_convertvector(bytes - '0' < 10, Bits);
  return ~std::uint64_t{std::bit_cast<std::uint32_t>(is_digit)};
}

}  // namespace

const char* ParsePlainRow(const char* text, char delimiter,
                          std::string_view marks, double* values) {
  for (std::size_t i = 0;; ++text) {
    const bool negative = *text == '-';
    const std::uint64_t stops = NonDigits(text) >> static_cast<int>(negative);
    text += static_cast<int>(negative);
    const int whole = std::countr_zero(stops);
    const bool has_mark = text[whole] == marks[i] && marks[i] != delimiter;
    const int decimals = has_mark ? std::countr_zero(stops >> whole >> 1) : 0;
    if (whole == 0 || whole + decimals > kMostDigits ||
        (*text == '0' && whole > 1))
      return nullptr;
    const std::uint64_t digits =
        WithDigits(WithDigits(0, text, whole), text + whole + 1, decimals);
    text += whole + static_cast<int>(has_mark) + decimals;
    // A signed number is converted faster.
    if (digits > INT64_MAX) return nullptr;
    values[i] = kSigns[negative] *
                static_cast<double>(static_cast<std::int64_t>(digits)) /
                kPowers[decimals];
    if (++i == marks.size())
      return *text == '\n' || *text == '\r' ? text : nullptr;
    if (*text != delimiter) return nullptr;
  }
}

std::optional<double> ParsePlainNumber(std::string_view text, int convention) {
  if (text.empty()) return std::nullopt;
  const bool negative = text[0] == '-';
  std::string_view rest = text.substr(negative);
  std::uint64_t digits = 0;
  const int whole = TakeDigits(rest, digits);
  int decimals = 0;
  if (convention != kUnsettled &&
      rest.starts_with(convention == kDecimalPoint ? '.' : ',')) {
    rest.remove_prefix(1);
    decimals = TakeDecimals(rest, digits);
  }
  if (whole + decimals == 0) return std::nullopt;
  int power = -decimals;
  // As printf writes exponents.
  if (rest.size() == 4 && rest[0] == 'e' &&
      (rest[1] == '+' || rest[1] == '-') && IsDigit(rest[2]) &&
      IsDigit(rest[3])) {
    power +=
        (rest[1] == '-' ? -1 : 1) * ((rest[2] - '0') * 10 + (rest[3] - '0'));
    rest = {};
  }
  if (!rest.empty() || whole + decimals > kMostDigits || power > 0 ||
      -power >= std::ssize(kPowers)) {
    return ParseLongNumber(text, convention);
  }
  return kSigns[negative] * static_cast<double>(digits) / kPowers[-power];
}

Quantity ParseQuantity(std::string_view text) {
  constexpr std::size_t kLongest = 400;
  if (text.empty() || text.size() > kLongest || IsWord(text)) return {};
  std::string narrow = Narrow(text);
  std::string_view rest = narrow;
  int minuses = TakeBrackets(rest, narrow);
  minuses += absl::ConsumePrefix(&rest, "-");
  std::string_view unit = TakeCurrency(rest);
  if (!unit.empty()) {
    // As a spreadsheet's accounting format writes zero.
    if (rest == "-") return {{0.0, 0.0}, std::string(unit)};
    minuses += TakeBrackets(rest, narrow);
  }
  if (!absl::ConsumePrefix(&rest, "+"))
    minuses += absl::ConsumePrefix(&rest, "-");
  const std::string_view body = absl::StripTrailingAsciiWhitespace(
      Take(rest, rest.find_first_not_of("0123456789.,' ")));
  std::string_view exponent = TakeExponent(rest);
  if (exponent.empty() && !unit.empty()) exponent = TakeMagnitude(rest);
  minuses += absl::ConsumePrefix(&rest, "-");
  absl::ConsumePrefix(&rest, " ");
  if (minuses > 1 || (!rest.empty() && (!unit.empty() || !IsUnit(rest)))) {
    return {};
  }
  if (unit.empty()) unit = rest;
  Quantity quantity = {.unit = std::string(unit)};
  for (const int convention : {kDecimalPoint, kDecimalComma}) {
    if (const auto value = ReadBody(body, exponent, convention)) {
      quantity.readings[convention] = minuses == 0 ? *value : -*value;
    }
  }
  return quantity;
}

bool IsCurrency(std::string_view unit) {
  return std::ranges::find(kCurrencies, unit) != kCurrencies.end();
}

}  // namespace sconce::internal
