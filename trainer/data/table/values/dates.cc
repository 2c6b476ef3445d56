#include "sconce/trainer/data/table/values/dates.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "absl/time/civil_time.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

constexpr double kSecondsInDay = 86'400;
constexpr std::array<std::string_view, 12> kMonths = {
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdays = {
    "monday", "tuesday",  "wednesday", "thursday",
    "friday", "saturday", "sunday"};

struct Digits {
  int value = 0;
  int count = 0;
};

Digits TakeDigits(std::string_view& text, int most) {
  Digits digits;
  while (digits.count < most && !text.empty() && absl::ascii_isdigit(text[0])) {
    digits = {digits.value * 10 + (text[0] - '0'), digits.count + 1};
    text.remove_prefix(1);
  }
  return digits;
}

// From 1, or 0 if `word` abbreviates none.
template <typename Names>
int NumberOf(std::string_view word, const Names& names) {
  for (std::size_t i = 0; i < names.size() && word.size() >= 3; ++i) {
    if (names[i].starts_with(word)) return i + 1;
  }
  return 0;
}

// Seconds ahead of UTC.
std::optional<double> ParseZone(std::string_view text) {
  absl::ConsumePrefix(&text, " ");
  for (const char* name : {"z", "utc", "gmt"}) absl::ConsumePrefix(&text, name);
  if (text.empty()) return 0;
  const bool behind = absl::ConsumePrefix(&text, "-");
  if (!behind && !absl::ConsumePrefix(&text, "+")) return std::nullopt;
  const Digits hours = TakeDigits(text, 2);
  absl::ConsumePrefix(&text, ":");
  const Digits minutes = TakeDigits(text, 2);
  if (hours.count == 0 || hours.value > 14 || minutes.value > 59 ||
      !text.empty()) {
    return std::nullopt;
  }
  return (behind ? -60 : 60) * (hours.value * 60 + minutes.value);
}

// Seconds since midnight.
std::optional<double> ParseTime(std::string_view text) {
  Digits hour = TakeDigits(text, 2);
  if (hour.count == 0 || !absl::ConsumePrefix(&text, ":")) return std::nullopt;
  const Digits minute = TakeDigits(text, 2);
  const Digits second =
      absl::ConsumePrefix(&text, ":") ? TakeDigits(text, 2) : Digits{0, 2};
  double fraction = 0;
  if (absl::ConsumePrefix(&text, ".") || absl::ConsumePrefix(&text, ",")) {
    for (double unit = 0.1; !text.empty() && absl::ascii_isdigit(text[0]);) {
      fraction += unit * TakeDigits(text, 1).value;
      unit /= 10;
    }
  }
  absl::ConsumePrefix(&text, " ");
  const bool afternoon = absl::ConsumePrefix(&text, "pm");
  if (afternoon || absl::ConsumePrefix(&text, "am")) {
    if (hour.value > 12) return std::nullopt;
    hour.value = hour.value % 12 + (afternoon ? 12 : 0);
  }
  const std::optional<double> zone = ParseZone(text);
  if (!zone || hour.value > 24 || minute.count != 2 || minute.value > 59 ||
      second.count != 2 || second.value > 60) {
    return std::nullopt;
  }
  return hour.value * 3600 + minute.value * 60 + second.value + fraction -
         *zone;
}

struct DateParts {
  absl::InlinedVector<Digits, 3> numbers;
  int named_month = 0;
  // Of "-/.", those that are used.
  std::string marks;
};

std::optional<DateParts> SplitDate(std::string_view text) {
  DateParts parts;
  while (!text.empty()) {
    const char c = text[0];
    if (absl::ascii_isdigit(c)) {
      parts.numbers.push_back(TakeDigits(text, 5));
      continue;
    }
    const std::string_view word(
        text.begin(), std::ranges::find_if_not(text, absl::ascii_isalpha));
    text.remove_prefix(std::max<std::size_t>(word.size(), 1));
    if (const int month = NumberOf(word, kMonths);
        month && !parts.named_month) {
      parts.named_month = month;
    } else if (c == '-' || c == '/' || c == '.') {
      if (!parts.marks.ends_with(c)) parts.marks += c;
    } else if (c != ' ' && c != ',' && !NumberOf(word, kWeekdays) &&
               !IsOneOf(word, {"st", "nd", "rd", "th", "t", "at"})) {
      return std::nullopt;
    }
  }
  return parts;
}

std::optional<double> Day(Digits year, Digits month, Digits day) {
  if ((year.count != 2 && year.count != 4) || month.count > 2 ||
      day.count > 2) {
    return std::nullopt;
  }
  if (year.count == 2) year.value += year.value < 69 ? 2000 : 1900;
  const absl::CivilDay civil(year.value, month.value, day.value);
  if (civil.month() != month.value || civil.day() != day.value)
    return std::nullopt;
  return civil - absl::CivilDay(1970);
}

Readings Certain(std::optional<double> day) { return {day, day, day}; }

Readings ParseDay(std::string_view text) {
  const std::optional<DateParts> parts = SplitDate(text);
  if (!parts || parts->numbers.empty()) return {};
  const auto& n = parts->numbers;
  const bool year_leads = n[0].count == 4;
  constexpr Digits kFirst = {1, 1};
  if (parts->named_month != 0) {
    const Digits month = {parts->named_month, 2};
    if (n.size() == 1 && year_leads) return Certain(Day(n[0], month, kFirst));
    if (n.size() != 2) return {};
    return Certain(year_leads ? Day(n[0], month, n[1])
                              : Day(n[1], month, n[0]));
  }
  if (parts->marks.size() != 1) return {};
  const bool dots = parts->marks == ".";
  if (n.size() == 2 && !dots && n[0].count + n[1].count == 6) {
    return Certain(year_leads ? Day(n[0], n[1], kFirst)
                              : Day(n[1], n[0], kFirst));
  }
  if (n.size() != 3) return {};
  if (year_leads) return Certain(Day(n[0], n[1], n[2]));
  if (dots && n[0].count + n[1].count + n[2].count < 6)
    return {};  // A version.
  const bool may_lead =
      parts->marks == "-" && n[1].count == 2 && n[2].count == 2;
  return {Day(n[2], n[1], n[0]), Day(n[2], n[0], n[1]),
          may_lead ? Day(n[0], n[1], n[2]) : std::nullopt};
}

}  // namespace

Readings ParseDate(std::string_view text) {
  constexpr std::size_t kLongest = 64;
  if (text.size() > kLongest ||
      std::ranges::none_of(text, absl::ascii_isdigit)) {
    return {};
  }
  const std::string folded = Fold(text);
  const std::string_view whole = folded;
  std::size_t time = whole.find(':');
  if (time == std::string_view::npos) return ParseDay(whole);
  while (time > 0 && absl::ascii_isdigit(whole[time - 1])) --time;
  const std::optional<double> seconds = ParseTime(whole.substr(time));
  if (!seconds) return {};
  Readings readings = time == 0 ? Certain(0) : ParseDay(whole.substr(0, time));
  for (std::optional<double>& day : readings) {
    if (day) *day += *seconds / kSecondsInDay;
  }
  return readings;
}

bool HasShortYear(std::string_view text) {
  int digits = 0;
  for (const char c : text.substr(0, text.find(':'))) {
    digits = absl::ascii_isdigit(c) ? digits + 1 : 0;
    if (digits == 4) return false;
  }
  return !text.empty();
}

bool IsMonthAndNumber(std::string_view text) {
  const std::optional<DateParts> parts = SplitDate(Fold(text));
  return parts && parts->named_month != 0 && parts->numbers.size() == 1 &&
         parts->numbers[0].count <= 2;
}

std::optional<double> FromSerialDay(double serial) {
  constexpr double kSerialOf1970 = 25'569;
  if (serial < 10'000 || serial > 80'000) return std::nullopt;
  return serial - kSerialOf1970;
}

std::optional<double> FromCompactDay(double number) {
  if (number < 1800'00'00 || number >= 2200'00'00) return std::nullopt;
  const int digits = static_cast<int>(number);
  if (digits != number) return std::nullopt;
  return Day({digits / 10'000, 4}, {digits / 100 % 100, 2}, {digits % 100, 2});
}

}  // namespace sconce::internal
